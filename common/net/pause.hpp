// Priority flow control on one port: obeying the peer's pauses, and keeping up our own. Neither needs a
// timer: each says when the port may next send, and catches up when it is asked.
#pragma once

#include <algorithm>
#include <optional>

#include "common/core/units.hpp"
#include "common/net/traffic_class.hpp"
#include "common/wire/pfc.hpp"

namespace spindrift {

/// The longest pause that a frame can ask for.
constexpr Duration longest_pause(Rate link) {
    return link.time_for(std::uint64_t{0xffff} * wire::PfcFrame::quantum_bytes);
}

/// A priority that stays paused is in a storm or a deadlock. The port then ignores its pauses for as long
/// again, which turns a stall into loss that the transport repairs.
struct Watchdog {
    /// A setting of zero turns it off. The default is 100 ms, and longer below 100 Gb/s, where queues take
    /// longer to drain.
    static constexpr Watchdog of(std::optional<Duration> setting, Rate link) {
        const Duration limit = setting.value_or(std::max(link.time_for(1'250'000'000), milliseconds(100)));
        return {limit > Duration{} ? std::optional{limit} : std::nullopt};
    }

    /// Without it, a pause can last for ever.
    std::optional<Duration> limit;
};

class PauseState {
public:
    PauseState() = default;
    /// Pauses of other priorities than `lossless` are ignored.
    PauseState(Rate link, PrioritySet lossless, Watchdog watchdog)
        : link_(link), watchdog_(watchdog), lossless_(lossless) {}

    void set_rate(Rate link) { link_ = link; }
    void set_watchdog(Watchdog watchdog) { watchdog_ = watchdog; }

    void obey(Time now, const wire::PfcFrame& frame);

    /// The link went down, and its pauses with it.
    void clear(Time now);

    PrioritySet paused(Time now) {
        if (paused_ != 0) [[unlikely]] {
            expire(now);
        }
        return paused_;
    }

    /// When one of these priorities may next send: in the past if one is not paused, never if there is none.
    Time resume_at(PrioritySet waiting) const {
        return (waiting & ~paused_) != 0 ? Time{} : first_resume(waiting);
    }

    /// In all, up to `now`.
    Duration time_paused(Time now, Priority priority) const;
    std::uint64_t watchdog_trips(Time now, PrioritySet priorities = (1U << priority_count) - 1) const;

private:
    struct Pause {
        Time since;
        Time until;
        Time ignored_until;
        Duration total;
        std::uint64_t trips = 0;
    };

    void expire(Time now);
    void end(Priority priority, Time at);
    Time end_of(const Pause& pause) const;
    Time first_resume(PrioritySet waiting) const;

    PrioritySet paused_ = 0;
    Rate link_;
    Watchdog watchdog_;
    PrioritySet lossless_ = 0;
    std::array<Pause, priority_count> pauses_{};
};

/// Pauses for as long as a frame can, repeats that when a third has passed, and resumes explicitly.
class PauseSender {
public:
    PauseSender() = default;
    explicit PauseSender(Rate link) { set_rate(link); }

    void set_rate(Rate link) { refresh_interval_ = longest_pause(link) / 3; }

    bool is_pausing(Priority priority) const { return (pausing_ >> priority & 1) != 0; }

    void pause(Priority priority) { change(pausing_ | 1U << priority); }
    void resume(Priority priority) { change(pausing_ & ~(1U << priority)); }

    /// The peer may not have heard, so what is being paused is due again.
    void repeat() {
        if (announced_ != 0) {
            due_ = refresh_at_ = Time{};
        }
    }

    /// When a frame is due: possibly in the past, or never.
    Time next_departure() const { return due_; }

    /// The frame that is due. It counts as sent.
    wire::PfcFrame take(Time now, const wire::MacAddress& source);

private:
    void change(PrioritySet pausing) {
        pausing_ = pausing;
        due_ = pausing_ != announced_ ? Time{} : refresh_at_;
    }

    Time due_ = Time::never();
    PrioritySet pausing_ = 0;
    PrioritySet announced_ = 0;
    Time refresh_at_ = Time::never();
    Duration refresh_interval_;
};

}  // namespace spindrift
