// What selective recovery adds to RoCEv2. docs/reference/wire-formats.md has the format.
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

/// Why a request or a READ response is on the wire, in the lowest two of the reserved bits before its PSN.
enum class Attempt : std::uint8_t {
    unmarked,
    first,
    repair,  ///< It is resent alone, for a report or as a probe.
    again,   ///< Its sender has gone back.
};

constexpr Attempt attempt_of(const Bth& bth) {
    return static_cast<Attempt>(bth.ack_request_and_psn.get() >> 24 & 3);
}

constexpr Bth with_attempt(Bth bth, Attempt attempt) {
    bth.ack_request_and_psn = Be32{(bth.ack_request_and_psn.get() & ~(3U << 24)) |
                                   std::uint32_t{static_cast<std::uint8_t>(attempt)} << 24};
    return bth;
}

}  // namespace spindrift::wire
