// What switches write into a packet for HPCC. The format is Spindrift's own, and
// docs/reference/wire-formats.md has it.
#pragma once

#include <algorithm>

#include "common/core/time.hpp"
#include "common/wire/receipt.hpp"

namespace spindrift::wire {

/// A port as a packet left it. All is in units of time that suit the port's rate, so no rate need be named.
class Hop {
public:
    Hop() = default;
    /// `busy` is the time that the port has spent sending, and `queue` what it needs for all that waits.
    Hop(Duration rough_unit, Time now, Duration busy, Duration queue) {
        const auto shift = std::clamp<std::uint64_t>(std::bit_width(count(rough_unit)), 1, 32) - 1;
        word_.set(shift << 59 | std::min(count(queue) >> shift, clock_mask >> 1) << 40 |
                  (count(busy) >> shift & clock_mask) << 20 | (now.ticks >> shift & clock_mask));
    }

    Duration queue() const { return in_units(word_.get() >> 40 & clock_mask >> 1); }
    /// The clocks wrap, so two records compare only within this time.
    Duration reach() const { return in_units(clock_mask / 2); }
    bool has_unit_of(Hop other) const { return (word_.get() ^ other.word_.get()) >> 59 == 0; }
    Duration time_since(Hop earlier) const {
        return in_units((word_.get() - earlier.word_.get()) & clock_mask);
    }
    Duration busy_since(Hop earlier) const {
        return in_units(((word_.get() >> 20) - (earlier.word_.get() >> 20)) & clock_mask);
    }

private:
    static constexpr std::uint64_t clock_mask = (1U << 20) - 1;

    static std::uint64_t count(Duration span) { return static_cast<std::uint64_t>(span.ticks); }
    Duration in_units(std::uint64_t units) const {
        return {static_cast<std::int64_t>(units << (word_.get() >> 59))};
    }

    Be64 word_{0};
};

struct Telemetry {
    static constexpr std::uint32_t max_hops = 5;
    /// Keeps a switch out of the payload of a NIC that has its own use for the reserved bit.
    static constexpr Be16 own_signature{0x5354};

    Be16 signature = own_signature;
    /// A hash of the ports so far, and in the lowest three bits their number.
    Be16 path{0};
    std::array<Hop, max_hops> hops{};

    std::uint32_t hop_count() const { return std::min(path.get() & 7U, max_hops); }

    /// Null if a packet of `stored_length` bytes has none.
    static Telemetry* in(const Frame& frame, std::size_t stored_length) {
        if (!has_bit(frame.bth(), bth_bit::has_telemetry) || frame.payload_length() < sizeof(Telemetry) ||
            stored_length < frame.payload_offset() + sizeof(Telemetry)) {
            return nullptr;
        }
        auto& telemetry = view_as<Telemetry>(frame.payload());
        return telemetry.signature == own_signature ? &telemetry : nullptr;
    }
};
static_assert(sizeof(Telemetry) == 44);

}  // namespace spindrift::wire
