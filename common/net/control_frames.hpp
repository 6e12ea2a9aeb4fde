// Builds the ARP, ICMP and UDP frames that a node sends. Each builder gives null if the pool is empty.
#pragma once

#include "common/core/packet_pool.hpp"
#include "common/wire/arp.hpp"
#include "common/wire/icmp.hpp"

namespace spindrift {

/// Where a station is on a link.
struct LinkAddress {
    wire::MacAddress mac{};
    std::uint16_t vlan = 0;  ///< 0 is untagged.

    static LinkAddress of_sender(const wire::Frame& frame) {
        return {frame.ethernet().source, frame.has_vlan() ? frame.vlan_tag().vlan() : std::uint16_t{0}};
    }

    bool operator==(const LinkAddress&) const = default;
};

Packet make_arp(PacketPool& pool, const LinkAddress& to, const wire::ArpMessage& message);

struct IcmpAddressing {
    wire::MacAddress source_mac{};
    LinkAddress to;
    wire::IpAddress source{};
    wire::IpAddress destination{};
    std::uint8_t hop_limit = 64;
};

Packet make_icmp(PacketPool& pool, const IcmpAddressing& addressing, const wire::IcmpMessage& message);

struct UdpAddressing {
    wire::MacAddress source_mac{};
    LinkAddress to;
    wire::IpAddress source{};
    wire::IpAddress destination{};
    /// At both ends.
    std::uint16_t port = 0;
};

/// With the DSCP of network control.
Packet make_udp(PacketPool& pool, const UdpAddressing& addressing, std::span<const std::byte> payload);

/// The destination port; empty unless the frame is a whole UDP datagram.
std::optional<std::uint16_t> udp_port_of(const wire::Frame& frame);

/// Of a frame that has such a port. Empty if its length or its checksum is wrong.
std::optional<std::span<const std::byte>> udp_payload(Packet packet, const wire::Frame& frame);

/// Whether an answer can go back to the sender of this IP frame.
bool has_unicast_source(const wire::Frame& frame);

/// Empty unless the packet is a ping that can be answered.
std::optional<wire::IcmpMessage> parse_echo_request(Packet packet, const wire::Frame& frame);

/// The reply goes back through the station that the request came from, so it needs no route.
Packet make_echo_reply(PacketPool& pool, const wire::MacAddress& source_mac, const wire::IpAddress& source,
                       const wire::Frame& frame, const wire::IcmpMessage& request);

}  // namespace spindrift
