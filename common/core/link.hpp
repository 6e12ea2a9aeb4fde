// What a driver tells an engine about the link behind a port. Defaults and headroom follow from it.
#pragma once

#include <optional>

#include "common/core/units.hpp"

namespace spindrift {

struct LinkProperties {
    /// Pause quanta need a rate even on a virtual port that is not shaped. It is low because a
    /// poller must refresh a pause in time: at this rate one lasts 34 ms.
    static constexpr Rate nominal_pause_rate = gbps(1);

    /// Of a physical device. A shaped port's own rate comes before it.
    std::optional<Rate> speed;
    /// One way. The default is 200 m of fibre.
    Duration delay = microseconds(1);
    /// The frames that can be on their way beyond that, in rings and bursts, when a pause is sent.
    std::uint32_t frames_in_flight = 0;

    /// What can still arrive after the decision to pause: a round trip, a frame in the way at each end, the
    /// pause frame, and the 60 quanta in which a peer must react.
    constexpr Bytes headroom(Rate rate, std::uint32_t max_frame_length) const {
        constexpr std::uint64_t reaction = 84 + 60 * 64;
        return {rate.bytes_in(delay * 2).count + reaction + (frames_in_flight + 3ULL) * max_frame_length};
    }
};

}  // namespace spindrift
