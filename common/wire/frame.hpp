// Checks a frame's lengths once, and then gives plain views of its headers.
#pragma once

#include <span>

#include "common/wire/ethernet.hpp"
#include "common/wire/ip.hpp"
#include "common/wire/transport.hpp"

namespace spindrift::wire {

enum class ParseError : std::uint8_t {
    none,
    truncated,        ///< Shorter than its headers, or than its IP length says.
    bad_ip_header,    ///< A wrong version, or lengths that contradict each other.
    bad_ip_checksum,  ///< IPv4's header checksum.
    bad_roce_header,  ///< To UDP port 4791, but too short for its opcode or with a wrong UDP length.
};

enum class Network : std::uint8_t { other, ipv4, ipv6 };

/// Where the headers of a checked frame lie. A view is valid only if the frame is of its kind.
struct Frame {
    std::byte* data;
    std::uint16_t network_offset;    ///< Past the Ethernet header and at most one VLAN tag.
    std::uint16_t transport_offset;  ///< Past the IP header, options included.
    std::uint16_t datagram_end;      ///< Where an Ethernet trailer would begin.
    Network network;
    bool is_roce;

    EthernetHeader& ethernet() const { return view_as<EthernetHeader>(data); }
    bool has_vlan() const { return network_offset != sizeof(EthernetHeader); }
    VlanTag& vlan_tag() const { return view_as<VlanTag>(data + sizeof(EthernetHeader)); }
    /// The type behind the VLAN tag, if there is one.
    Be16 type() const { return view_as<Be16>(data + network_offset - sizeof(Be16)); }

    bool is_ip() const { return network != Network::other; }
    bool is_ipv4() const { return network == Network::ipv4; }
    Ipv4Header& ipv4() const { return view_as<Ipv4Header>(data + network_offset); }
    Ipv6Header& ipv6() const { return view_as<Ipv6Header>(data + network_offset); }
    IpAddress source() const { return is_ipv4() ? IpAddress::from_v4(ipv4().source) : ipv6().source; }
    IpAddress destination() const {
        return is_ipv4() ? IpAddress::from_v4(ipv4().destination) : ipv6().destination;
    }
    std::uint8_t protocol() const { return is_ipv4() ? ipv4().protocol : ipv6().next_header; }
    std::uint8_t traffic_class() const { return is_ipv4() ? ipv4().tos : ipv6().traffic_class(); }
    void set_traffic_class(std::uint8_t value) const {
        is_ipv4() ? ipv4().set_tos(value) : ipv6().set_traffic_class(value);
    }
    std::uint8_t hop_limit() const { return is_ipv4() ? ipv4().ttl : ipv6().hop_limit; }
    std::uint8_t dscp() const { return traffic_class() >> 2; }
    Ecn ecn() const { return static_cast<Ecn>(traffic_class() & 3); }
    std::span<std::byte> ip_payload() const { return {data + transport_offset, data + datagram_end}; }

    UdpHeader& udp() const { return view_as<UdpHeader>(data + transport_offset); }
    Bth& bth() const { return view_as<Bth>(data + transport_offset + sizeof(UdpHeader)); }
    std::uint32_t extension_offset() const { return transport_offset + sizeof(UdpHeader) + sizeof(Bth); }
    /// The first extension header, which the opcode must call for.
    template <Header T>
    T& extension() const {
        return view_as<T>(data + extension_offset());
    }
    std::uint32_t payload_offset() const {
        return extension_offset() + traits(bth().opcode).extension_length;
    }
    Be32 immediate() const { return view_as<Be32>(data + payload_offset() - sizeof(Be32)); }
    std::uint32_t icrc_offset() const { return datagram_end - icrc_length; }
    std::uint32_t payload_length() const { return icrc_offset() - bth().padding() - payload_offset(); }
    std::byte* payload() const { return data + payload_offset(); }
};

namespace detail {

inline ParseError parse_ipv4(Frame& frame, std::uint32_t length) {
    const std::uint32_t available = length - frame.network_offset;
    if (available < sizeof(Ipv4Header)) [[unlikely]] {
        return ParseError::truncated;
    }
    const Ipv4Header& ip = frame.ipv4();
    const std::uint32_t total_length = ip.total_length.get();
    if (total_length > available) [[unlikely]] {
        return ParseError::truncated;
    }
    std::uint32_t header_length = sizeof(Ipv4Header);
    std::uint64_t sum = ip.sum();
    if (ip.version_and_length != Ipv4Header::without_options || total_length < header_length) [[unlikely]] {
        header_length = ip.header_length();
        if (ip.version_and_length >> 4 != 4 || header_length < sizeof ip || total_length < header_length) {
            return ParseError::bad_ip_header;
        }
        sum = sum_words({frame.data + frame.network_offset, header_length});
    }
    if (fold_sum(sum) != 0xffff) [[unlikely]] {
        return ParseError::bad_ip_checksum;
    }
    frame.network = Network::ipv4;
    frame.transport_offset = static_cast<std::uint16_t>(frame.network_offset + header_length);
    frame.datagram_end = static_cast<std::uint16_t>(frame.network_offset + total_length);
    return ParseError::none;
}

inline ParseError parse_ipv6(Frame& frame, std::uint32_t length) {
    const std::uint32_t header_end = frame.network_offset + sizeof(Ipv6Header);
    if (length < header_end) [[unlikely]] {
        return ParseError::truncated;
    }
    const Ipv6Header& ip = frame.ipv6();
    if (ip.version() != 6) [[unlikely]] {
        return ParseError::bad_ip_header;
    }
    const std::uint32_t end = header_end + ip.payload_length.get();
    if (end > length) [[unlikely]] {
        return ParseError::truncated;
    }
    frame.network = Network::ipv6;
    frame.transport_offset = static_cast<std::uint16_t>(header_end);
    frame.datagram_end = static_cast<std::uint16_t>(end);
    return ParseError::none;
}

inline ParseError parse_udp(Frame& frame) {
    constexpr std::uint32_t fixed_length = sizeof(UdpHeader) + sizeof(Bth) + icrc_length;
    const std::uint32_t length = frame.datagram_end - frame.transport_offset;
    if (length < sizeof(UdpHeader) || frame.udp().destination_port != roce_port) {
        return ParseError::none;
    }
    if (length < fixed_length || frame.udp().length.get() != length ||
        length < fixed_length + traits(frame.bth().opcode).extension_length + frame.bth().padding())
        [[unlikely]] {
        return ParseError::bad_roce_header;
    }
    frame.is_roce = true;
    return ParseError::none;
}

}  // namespace detail

/// Reads headers only, so it also serves a packet whose payload is elided. `length` is below 65,536.
/// A fragment is never RoCEv2, and nor is a datagram behind an IPv6 extension header.
[[gnu::always_inline]] inline ParseError parse_frame(std::byte* data, std::uint32_t length, Frame& frame) {
    frame = {.data = data, .network_offset = sizeof(EthernetHeader)};
    if (length < sizeof(EthernetHeader)) [[unlikely]] {
        return ParseError::truncated;
    }
    if (frame.type() == ethertype::vlan) {
        frame.network_offset += sizeof(VlanTag);
        if (length < frame.network_offset) [[unlikely]] {
            return ParseError::truncated;
        }
    }
    if (frame.type() == ethertype::ipv4) [[likely]] {
        if (const ParseError error = detail::parse_ipv4(frame, length); error != ParseError::none) {
            return error;
        }
        const bool is_udp = frame.ipv4().protocol == ip_protocol::udp && !frame.ipv4().is_fragment();
        return is_udp ? detail::parse_udp(frame) : ParseError::none;
    }
    if (frame.type() == ethertype::ipv6) {
        if (const ParseError error = detail::parse_ipv6(frame, length); error != ParseError::none) {
            return error;
        }
        return frame.ipv6().next_header == ip_protocol::udp ? detail::parse_udp(frame) : ParseError::none;
    }
    return ParseError::none;
}

}  // namespace spindrift::wire
