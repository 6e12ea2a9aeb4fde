// Whether a RoCEv2 packet is intact, also when its payload and ICRC are elided.
#pragma once

#include "common/core/packet.hpp"
#include "common/wire/icrc.hpp"

namespace spindrift {

/// An elided packet has no bit to flip, so it carries the verdict that a NIC's offloaded check would give.
inline constexpr std::uint64_t corrupt_mark = RTE_MBUF_F_RX_L4_CKSUM_BAD;

inline bool is_intact(Packet packet, const wire::Frame& frame) {
    return packet.is_elided() ? (packet.mbuf()->ol_flags & corrupt_mark) == 0 : wire::icrc_is_valid(frame);
}

}  // namespace spindrift
