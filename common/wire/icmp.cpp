#include "common/wire/icmp.hpp"

#include <algorithm>

namespace spindrift::wire {
namespace {

/// Only ICMPv6 covers a pseudo-header.
std::uint64_t sum_message(const IpAddress& source, const IpAddress& destination, bool is_ipv4,
                          std::span<const std::byte> message) {
    const auto length = static_cast<std::uint16_t>(message.size());
    return sum_words(message) +
           (is_ipv4 ? 0 : sum_pseudo_header(source, destination, ip_protocol::icmpv6, length));
}

}  // namespace

std::optional<IcmpMessage> IcmpMessage::parse(const Frame& frame) {
    if (!frame.is_ip() || frame.protocol() != (frame.is_ipv4() ? ip_protocol::icmp : ip_protocol::icmpv6) ||
        (frame.is_ipv4() && frame.ipv4().is_fragment())) {
        return std::nullopt;
    }
    const std::span<const std::byte> bytes = frame.ip_payload();
    if (bytes.size() < sizeof(IcmpHeader) ||
        fold_sum(sum_message(frame.source(), frame.destination(), frame.is_ipv4(), bytes)) != 0xffff) {
        return std::nullopt;
    }
    return IcmpMessage{view_as<IcmpHeader>(bytes.data()), bytes.subspan(sizeof(IcmpHeader))};
}

std::uint32_t IcmpMessage::datagram_length(const IpAddress& destination) const {
    const std::size_t ip_length = destination.is_v4() ? sizeof(Ipv4Header) : sizeof(Ipv6Header);
    return static_cast<std::uint32_t>(ip_length + sizeof header + body.size());
}

void IcmpMessage::write_datagram(std::byte* at, const IpAddress& source, const IpAddress& destination,
                                 std::uint8_t hop_limit) const {
    const auto length = static_cast<std::uint16_t>(sizeof header + body.size());
    write_ip_header(at, source, destination,
                    {destination.is_v4() ? ip_protocol::icmp : ip_protocol::icmpv6, length, 0, hop_limit});
    at += destination.is_v4() ? sizeof(Ipv4Header) : sizeof(Ipv6Header);
    auto& written = view_as<IcmpHeader>(at);
    written = {header.type, header.code, Be16{0}, header.rest};
    std::ranges::copy(body, at + sizeof header);
    written.checksum = checksum_of(sum_message(source, destination, destination.is_v4(), {at, length}));
}

std::optional<Discovery> Discovery::parse(const Frame& frame, const IcmpMessage& message) {
    const bool is_solicitation = message.header.type == icmpv6_type::neighbour_solicitation;
    if (frame.is_ipv4() ||
        (!is_solicitation && message.header.type != icmpv6_type::neighbour_advertisement) ||
        frame.ipv6().hop_limit != hop_limit || message.header.code != 0 ||
        message.body.size() < sizeof(IpAddress)) {
        return std::nullopt;
    }
    Discovery discovery{is_solicitation, message.header.rest.get(), load<IpAddress>(message.body.data())};
    if (discovery.target.is_multicast() || discovery.target.is_v4() || frame.source().is_v4()) {
        return std::nullopt;
    }
    const std::byte wanted{is_solicitation ? DiscoveryBody::source_mac_option
                                           : DiscoveryBody::target_mac_option};
    for (auto options = message.body.subspan(sizeof(IpAddress)); !options.empty();) {
        const std::size_t length = options.size() < 2 ? 0 : std::to_integer<std::size_t>(options[1]) * 8;
        if (length == 0 || length > options.size()) {
            return std::nullopt;
        }
        if (options[0] == wanted) {
            discovery.mac = load<MacAddress>(&options[2]);
        }
        options = options.subspan(length);
    }
    return discovery;
}

IpAddress link_local_address(const MacAddress& mac) {
    const auto& o = mac.octets;
    const auto first = static_cast<std::uint8_t>(o[0] ^ 2);
    return {{0xfe, 0x80, 0, 0, 0, 0, 0, 0, first, o[1], o[2], 0xff, 0xfe, o[3], o[4], o[5]}};
}

IpAddress solicited_node_address(const IpAddress& target) {
    const auto& o = target.octets;
    return {{0xff, 2, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0xff, o[13], o[14], o[15]}};
}

MacAddress multicast_mac(const IpAddress& group) {
    const auto& o = group.octets;
    if (group.is_v4()) {
        return {{0x01, 0x00, 0x5e, static_cast<std::uint8_t>(o[13] & 0x7f), o[14], o[15]}};
    }
    return {{0x33, 0x33, o[12], o[13], o[14], o[15]}};
}

}  // namespace spindrift::wire
