// Adds, changes and removes the VLAN tag of a frame whose lengths have been checked.
#pragma once

#include "common/core/packet.hpp"
#include "common/net/traffic_class.hpp"

namespace spindrift::switching {

/// The two MACs, which move when a tag comes or goes.
using MacPair = std::array<wire::MacAddress, 2>;

inline bool is_tagged(Packet packet) {
    return wire::view_as<wire::EthernetHeader>(packet.data()).type == wire::ethertype::vlan;
}

inline std::uint32_t untagged_length(Packet packet) {
    return packet.length() - (is_tagged(packet) ? std::uint32_t{sizeof(wire::VlanTag)} : 0);
}

/// The packet is tagged.
inline void pop_tag(Packet packet) {
    const auto macs = wire::load<MacPair>(packet.data());
    wire::store(packet.move_front(-static_cast<std::int32_t>(sizeof(wire::VlanTag))), macs);
}

/// Makes the frame as a trunk carries `vlan`. A tag that it has keeps its priority. False without headroom.
inline bool tag_for_trunk(Packet packet, std::uint16_t vlan, Priority priority) {
    using namespace wire;
    if (is_tagged(packet)) {
        Be16& control = view_as<VlanTag>(packet.data() + sizeof(EthernetHeader)).control;
        control.set(static_cast<std::uint16_t>((control.get() & 0xf000) | vlan));
    } else if (vlan != 0) {
        if (packet.headroom() < sizeof(VlanTag)) {
            return false;
        }
        const auto ethernet = load<EthernetHeader>(packet.data());
        std::byte* data = packet.move_front(sizeof(VlanTag));
        view_as<EthernetHeader>(data) = {ethernet.destination, ethernet.source, ethertype::vlan};
        view_as<VlanTag>(data + sizeof ethernet) = VlanTag::make(vlan, priority, ethernet.type);
    }
    return true;
}

}  // namespace spindrift::switching
