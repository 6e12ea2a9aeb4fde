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

}  // namespace spindrift::wire
