// A packet's lane: its PSN modulo the path count.
#pragma once

#include "common/wire/psn.hpp"

namespace spindrift::switching::themis {

/// Most path counts are powers of two, and need no division.
[[gnu::always_inline]] constexpr std::uint32_t lane_number(wire::Psn psn, std::uint32_t lanes) {
    if ((lanes & (lanes - 1)) == 0) [[likely]] {
        return psn.value() & (lanes - 1);
    }
    return psn.value() % lanes;
}

}  // namespace spindrift::switching::themis
