// What a driver tells an engine about the link behind a port. Defaults and headroom follow from it.
#pragma once

#include <array>
#include <string_view>

#include "common/net/shaper.hpp"

namespace spindrift {

/// Who makes and obeys a link's PFC frames. With `none`, the peer cannot be paused.
enum class Pauses : std::uint8_t { software, nic, none };

constexpr auto enum_names(Pauses /*unused*/) {
    return std::to_array<std::string_view>({"software", "nic", "none"});
}

/// Where a function takes `own`, that is the port's configured rate.
struct LinkProperties {
    /// Pause quanta need a rate even on a virtual port that is not shaped. It is low because a
    /// poller must refresh a pause in time: at this rate one lasts 34 ms.
    static constexpr Rate nominal_pause_rate = gbps(1);

    /// Of a NIC. It is the highest that it has until the link is up, since headroom is set aside once.
    std::optional<Rate> speed;
    /// One way. The default is 200 m of fibre.
    Duration delay = microseconds(1);
    /// The frames that can be on their way beyond that, in rings and bursts, when a pause is sent.
    std::uint32_t frames_in_flight = 0;

    /// The most that a port with a `speed` sends at once, ahead of its rate.
    Bytes ring_bytes = kibibytes(32);
    Pauses pauses = Pauses::software;

    constexpr std::optional<Rate> line_rate(std::optional<Rate> own) const {
        return own && (!speed || *own < *speed) ? own : speed;
    }

    /// What the peer sends at, and counts pause quanta at.
    constexpr Rate pause_rate(std::optional<Rate> own) const {
        return speed.value_or(own.value_or(nominal_pause_rate));
    }

    /// A NIC is fed 0.1% below its speed. Its clock may be 100 ppm slow, which would fill its TX ring.
    constexpr Shaping shaping(std::optional<Rate> own, Duration slack) const {
        if (!speed) {
            return {own, slack};
        }
        const Rate rate = std::min(*line_rate(own), Rate{speed->bits_per_second / 1000 * 999});
        return {rate, std::min(slack, rate.time_for(ring_bytes.count))};
    }

    /// What can still arrive after the decision to pause: a round trip, a frame in the way at each end, the
    /// pause frame, and the 60 quanta in which a peer must react.
    constexpr Bytes headroom(Rate rate, std::uint32_t max_frame_length) const {
        constexpr std::uint64_t reaction = 84 + 60 * 64;
        return {rate.bytes_in(delay * 2).count + reaction + (frames_in_flight + 3ULL) * max_frame_length};
    }
};

}  // namespace spindrift
