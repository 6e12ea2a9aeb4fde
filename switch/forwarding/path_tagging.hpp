// Takes a frame's path tag off when it enters a switch, and puts it back when it leaves for another. In
// between the tag waits in the headroom, so that every stage sees a plain frame.
#pragma once

#include "common/wire/path_tag.hpp"
#include "switch/forwarding/transit.hpp"
#include "switch/forwarding/vlan_tag.hpp"

namespace spindrift::switching {

/// From where a tag waits to the IP header, which never moves. It leaves room for a VLAN tag.
inline constexpr std::uint32_t stash_distance =
    sizeof(wire::PathTag) + sizeof(wire::EthernetHeader) + sizeof(wire::VlanTag);

inline std::byte* stash_of(const wire::Frame& frame) {
    return frame.data + frame.network_offset - stash_distance;
}

/// Of a packet that `has_tag`, also once that is back on the frame.
inline wire::PathTag tag_of(const Transit& transit) {
    std::byte* data = transit.packet.data();
    return wire::load<wire::PathTag>(data == transit.frame.data ? stash_of(transit.frame)
                                                                : data + sizeof(MacPair));
}

/// Drivers leave more headroom than a tag takes.
inline void set_tag(Transit& transit, const wire::PathTag& tag) {
    wire::store(stash_of(transit.frame), tag);
    transit.has_tag = true;
}

/// The frame has a tag, with IP right behind it.
inline void pop_path_tag(Packet packet) {
    const auto macs = wire::load<MacPair>(packet.data());
    const auto tag = wire::load<wire::PathTag>(packet.data() + sizeof macs);
    std::byte* data = packet.move_front(-static_cast<std::int32_t>(sizeof tag));
    wire::store(data, macs);
    wire::store(data + sizeof(wire::EthernetHeader) - stash_distance, tag);
}

/// The frame has no VLAN tag.
inline void push_path_tag(Packet packet) {
    const auto macs = wire::load<MacPair>(packet.data());
    const auto tag = wire::load<wire::PathTag>(packet.data() + sizeof(wire::EthernetHeader) - stash_distance);
    std::byte* data = packet.move_front(sizeof tag);
    wire::store(data, macs);
    wire::store(data + sizeof macs, tag);
}

}  // namespace spindrift::switching
