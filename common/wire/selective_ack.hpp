// Spindrift's one extension to RoCEv2, and how two ends agree on it. docs/recovery.md has the format.
#pragma once

#include "common/wire/transport.hpp"

namespace spindrift::wire {

/// A locally administered company id, for the enhanced connection establishment fields of CM.
inline constexpr std::uint32_t spindrift_vendor = 0x025350;

/// Follows the AETH of a sequence-error NAK, whose PSN is still the expected one.
struct SackEth {
    static constexpr std::uint32_t span = 64;

    Be32 reserved_and_newest;
    /// Bit n is set if the packet n before the newest is known to have arrived.
    Be64 arrived;
    /// Bit n is set if the packet n after the expected one is known to be missing.
    Be64 missing;

    static constexpr SackEth make(Psn newest, std::uint64_t arrived, std::uint64_t missing) {
        return {Be32{newest.value()}, Be64{arrived}, Be64{missing}};
    }
    constexpr Psn newest() const { return Psn{reserved_and_newest.get()}; }
};
static_assert(sizeof(SackEth) == 20);

}  // namespace spindrift::wire
