// ICMP and ICMPv6 messages, with those of neighbour discovery (RFC 792, 4443 and 4861).
#pragma once

#include <optional>

#include "common/wire/frame.hpp"

namespace spindrift::wire {

namespace icmp_type {
inline constexpr std::uint8_t echo_reply = 0;
inline constexpr std::uint8_t unreachable = 3;
inline constexpr std::uint8_t echo_request = 8;
inline constexpr std::uint8_t time_exceeded = 11;
}  // namespace icmp_type

namespace icmpv6_type {
inline constexpr std::uint8_t unreachable = 1;
inline constexpr std::uint8_t packet_too_big = 2;
inline constexpr std::uint8_t time_exceeded = 3;
inline constexpr std::uint8_t echo_request = 128;
inline constexpr std::uint8_t echo_reply = 129;
inline constexpr std::uint8_t neighbour_solicitation = 135;
inline constexpr std::uint8_t neighbour_advertisement = 136;
}  // namespace icmpv6_type

struct IcmpHeader {
    std::uint8_t type;
    std::uint8_t code;
    Be16 checksum;
    Be32 rest;  ///< An echo's id and sequence number, an MTU, or an advertisement's flags.
};
static_assert(sizeof(IcmpHeader) == 8);

struct IcmpMessage {
    IcmpHeader header;
    std::span<const std::byte> body;

    /// Empty unless the frame, which is not elided, holds a whole message with a right checksum.
    static std::optional<IcmpMessage> parse(const Frame& frame);

    /// The length of the datagram that `write_datagram` writes.
    std::uint32_t datagram_length(const IpAddress& destination) const;

    /// Writes an IP header and the message, with their checksums.
    void write_datagram(std::byte* at, const IpAddress& source, const IpAddress& destination,
                        std::uint8_t hop_limit) const;
};

/// The body of a neighbour solicitation or advertisement, as we send it.
struct DiscoveryBody {
    static constexpr std::uint8_t source_mac_option = 1;
    static constexpr std::uint8_t target_mac_option = 2;

    IpAddress target;
    std::uint8_t option;
    std::uint8_t option_length;  ///< In units of eight bytes.
    MacAddress mac;
};
static_assert(sizeof(DiscoveryBody) == 24);

/// A neighbour solicitation or advertisement that passed the checks of RFC 4861, section 7.1.
struct Discovery {
    /// Proves that the message crossed no router.
    static constexpr std::uint8_t hop_limit = 255;
    static constexpr std::uint32_t router_flag = 1U << 31;
    static constexpr std::uint32_t solicited_flag = 1U << 30;
    static constexpr std::uint32_t override_flag = 1U << 29;

    bool is_solicitation = false;
    std::uint32_t flags = 0;
    IpAddress target{};
    std::optional<MacAddress> mac;  ///< A solicitation's source, or an advertisement's target.

    static std::optional<Discovery> parse(const Frame& frame, const IcmpMessage& message);
};

inline constexpr IpAddress all_nodes{{0xff, 2, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1}};

/// In fe80::/10.
constexpr bool is_link_local(const IpAddress& address) {
    return address.octets[0] == 0xfe && (address.octets[1] & 0xc0) == 0x80;
}

/// fe80::/64 with the MAC's modified EUI-64.
IpAddress link_local_address(const MacAddress& mac);

/// The group that solicitations for `target` go to.
IpAddress solicited_node_address(const IpAddress& target);

/// The MAC of an IPv6 group.
MacAddress multicast_mac(const IpAddress& group);

}  // namespace spindrift::wire
