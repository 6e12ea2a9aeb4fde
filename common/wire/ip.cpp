#include "common/wire/ip.hpp"

namespace spindrift::wire {

std::uint64_t sum_words(std::span<const std::byte> bytes) {
    std::uint64_t sum = 0;
    for (; bytes.size() >= 2; bytes = bytes.subspan(2)) {
        sum += load<std::uint16_t>(bytes.data());
    }
    return bytes.empty() ? sum : sum + static_cast<std::uint8_t>(bytes[0]);
}

std::uint64_t sum_pseudo_header(const IpAddress& source, const IpAddress& destination, std::uint8_t protocol,
                                std::uint16_t length) {
    // A mapped IPv4 address adds only 0xffff, which is zero in one's complement.
    return sum_words(std::as_bytes(std::span{source.octets})) +
           sum_words(std::as_bytes(std::span{destination.octets})) + Be16{protocol}.raw() +
           Be16{length}.raw();
}

void write_ip_header(std::byte* at, const IpAddress& source, const IpAddress& destination,
                     const IpContents& contents) {
    if (!destination.is_v4()) {
        store(at, Ipv6Header{Ipv6Header::first_word(contents.traffic_class, 0), Be16{contents.payload_length},
                             contents.protocol, contents.hop_limit, source, destination});
        return;
    }
    Ipv4Header ip{
        .version_and_length = Ipv4Header::without_options,
        .tos = contents.traffic_class,
        .total_length = Be16{static_cast<std::uint16_t>(sizeof(Ipv4Header) + contents.payload_length)},
        .fragment = Ipv4Header::dont_fragment,
        .ttl = contents.hop_limit,
        .protocol = contents.protocol,
        .source = source.v4(),
        .destination = destination.v4()};
    ip.compute_checksum();
    store(at, ip);
}

}  // namespace spindrift::wire
