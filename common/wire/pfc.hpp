// The 802.1Qbb priority flow control frame.
#pragma once

#include <span>

#include "common/wire/ethernet.hpp"

namespace spindrift::wire {

struct PfcFrame {
    static constexpr MacAddress destination{{0x01, 0x80, 0xc2, 0x00, 0x00, 0x01}};
    static constexpr Be16 pfc_opcode{0x0101};
    /// A pause is counted in the time that this many bytes take on the link.
    static constexpr std::uint32_t quantum_bytes = 64;

    EthernetHeader ethernet;
    Be16 opcode;
    Be16 priorities;
    std::array<Be16, priority_count> quanta;
    std::array<std::byte, 26> padding;

    /// A frame that names no priority yet.
    static constexpr PfcFrame from(const MacAddress& source) {
        return {{destination, source, ethertype::mac_control}, pfc_opcode, Be16{0}, {}, {}};
    }

    /// Null for any other MAC control frame, such as an 802.3x PAUSE. The padding may be missing.
    static const PfcFrame* parse(std::span<const std::byte> frame) {
        if (frame.size() < offsetof(PfcFrame, padding)) {
            return nullptr;
        }
        const auto& pfc = view_as<PfcFrame>(frame.data());
        return pfc.ethernet.type == ethertype::mac_control && pfc.opcode == pfc_opcode ? &pfc : nullptr;
    }

    /// Zero quanta resume the priority.
    constexpr void pause(std::size_t priority, std::uint16_t pause_quanta) {
        priorities.set(static_cast<std::uint16_t>(priorities.get() | 1U << priority));
        quanta[priority].set(pause_quanta);
    }
    constexpr bool names(std::size_t priority) const { return (priorities.get() >> priority & 1) != 0; }
};
static_assert(sizeof(PfcFrame) == min_frame_length);

}  // namespace spindrift::wire
