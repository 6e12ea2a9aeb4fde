// Holds a port to its line rate. Virtual ports have no speed of their own, so nothing would queue without it.
#pragma once

#include <algorithm>
#include <optional>

#include "common/core/units.hpp"
#include "common/wire/ethernet.hpp"

namespace spindrift {

struct Shaping {
    std::optional<Rate> rate;
    Duration slack;
};

class Shaper {
public:
    /// Unshaped.
    Shaper() = default;

    /// A poller is always a little late, so it may make up for `slack` of lost link time with a burst.
    /// The virtual clock is never late, and gives none.
    Shaper(std::optional<Rate> rate, Duration slack) : slack_(static_cast<std::uint64_t>(slack.ticks)) {
        set_rate(rate);
    }

    explicit Shaper(const Shaping& shaping) : Shaper(shaping.rate, shaping.slack) {}

    void set(const Shaping& shaping) {
        slack_ = static_cast<std::uint64_t>(shaping.slack.ticks);
        set_rate(shaping.rate);
    }

    /// At least 1 kb/s.
    void set_rate(std::optional<Rate> rate) {
        scaled_ticks_per_byte_ =
            rate ? static_cast<std::uint64_t>(rate->time_for(1U << fraction_bits).ticks) : 0;
    }

    bool has_rate() const { return scaled_ticks_per_byte_ != 0; }
    bool is_free(Time now) const { return free_at_ <= now; }

    /// When the last frame has left the port.
    Time free_at() const { return free_at_; }

    /// Takes the link for one frame.
    void send(Time now, std::uint32_t frame_length) {
        const std::uint64_t scaled = wire::link_bytes(frame_length) * scaled_ticks_per_byte_ + fraction_;
        const std::uint64_t start = std::max(free_at_.ticks + slack_, now.ticks) - slack_;
        free_at_ = Time{start + (scaled >> fraction_bits)};
        fraction_ = scaled & ((1U << fraction_bits) - 1);
    }

    /// Keeps the link idle for a while, after what it is sending.
    void stall(Time now, Duration span) {
        free_at_ = Time{std::max(free_at_.ticks + slack_, now.ticks) - slack_} + span;
    }

private:
    static constexpr unsigned fraction_bits = 16;

    Time free_at_;
    std::uint64_t scaled_ticks_per_byte_ = 0;
    std::uint64_t fraction_ = 0;  ///< Carried to the next frame, so that odd rates do not drift.
    std::uint64_t slack_ = 0;
};

}  // namespace spindrift
