// Builds the ARP and ICMP frames that a node sends. Each builder gives null if the pool is empty.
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

/// Whether an answer can go back to the sender of this IP frame.
bool has_unicast_source(const wire::Frame& frame);

/// Empty unless the packet is a ping that can be answered.
std::optional<wire::IcmpMessage> parse_echo_request(Packet packet, const wire::Frame& frame);

/// The reply goes back through the station that the request came from, so it needs no route.
Packet make_echo_reply(PacketPool& pool, const wire::MacAddress& source_mac, const wire::IpAddress& source,
                       const wire::Frame& frame, const wire::IcmpMessage& request);

}  // namespace spindrift
