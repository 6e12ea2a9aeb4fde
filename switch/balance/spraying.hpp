// Which packets a spraying scheme spreads.
#pragma once

#include "common/wire/frame.hpp"

namespace spindrift::switching {

/// RC requests. A requester takes any disorder among its responses for a loss, and has no NAK to filter, so
/// those keep to one path, as does all that is not RC.
[[gnu::always_inline]] inline bool is_rc_request(const wire::Frame& frame) {
    if (!frame.is_roce) {
        return false;
    }
    const wire::PacketKind kind = wire::traits(frame.bth().opcode).kind;
    return kind >= wire::PacketKind::send && kind <= wire::PacketKind::atomic;
}

}  // namespace spindrift::switching
