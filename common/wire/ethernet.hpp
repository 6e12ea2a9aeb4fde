// Ethernet II and 802.1Q headers, and what a frame costs on a link.
#pragma once

#include "common/wire/address.hpp"

namespace spindrift::wire {

namespace ethertype {
inline constexpr Be16 ipv4{0x0800};
inline constexpr Be16 arp{0x0806};
inline constexpr Be16 vlan{0x8100};
inline constexpr Be16 ipv6{0x86dd};
inline constexpr Be16 mac_control{0x8808};
}  // namespace ethertype

struct EthernetHeader {
    MacAddress destination;
    MacAddress source;
    Be16 type;
};
static_assert(sizeof(EthernetHeader) == 14);

/// Follows an Ethernet header whose type is `ethertype::vlan`.
struct VlanTag {
    Be16 control;
    Be16 type;

    static constexpr VlanTag make(std::uint16_t vlan, std::uint8_t pcp, Be16 inner_type) {
        return {Be16{static_cast<std::uint16_t>(pcp << 13 | vlan)}, inner_type};
    }
    constexpr std::uint16_t vlan() const { return control.get() & 0xfff; }
    constexpr std::uint8_t pcp() const { return static_cast<std::uint8_t>(control.get() >> 13); }
};

inline constexpr std::size_t priority_count = 8;

/// Frame lengths never count the FCS, as in DPDK and in captures.
inline constexpr std::uint32_t min_frame_length = 60;

/// The bytes of link time that a frame takes: its padding, FCS, preamble and inter-frame gap too.
constexpr std::uint32_t link_bytes(std::uint32_t frame_length) {
    return (frame_length < min_frame_length ? min_frame_length : frame_length) + 4 + 8 + 12;
}

}  // namespace spindrift::wire
