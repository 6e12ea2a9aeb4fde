// One port's PFC frames, in both directions, and their counters.
#pragma once

#include "common/core/packet_pool.hpp"
#include "common/net/pause.hpp"
#include "switch/api/counters.hpp"
#include "switch/api/settings.hpp"

namespace spindrift::switching {

class FlowControl {
public:
    FlowControl(const PortSettings& port, PrioritySet lossless, const PfcSettings& pfc);

    void receive(Time now, const wire::PfcFrame& frame);

    /// The priorities that the peer has paused.
    PrioritySet paused(Time now) { return pauses_.paused(now); }
    PrioritySet paused_at(Time now) const { return PauseState{pauses_}.paused(now); }

    void pause(Priority priority);
    void resume(Priority priority) { sender_.resume(priority); }

    /// When a frame of ours is due: possibly in the past, or never.
    Time frame_due() const { return is_up_ && can_pause_ ? sender_.next_departure() : Time::never(); }

    /// The frame that is due, or null if the pool is empty.
    Packet take_frame(Time now, const wire::MacAddress& source, PacketPool& pool);

    /// When that frame, or one of the `waiting` priorities, may leave.
    Time next_departure(PrioritySet waiting) const {
        return std::min(frame_due(), pauses_.resume_at(waiting));
    }

    void set_link(Time now, bool up);
    /// That of pause quanta.
    void set_rate(Rate rate);
    void scale_watchdog(Rate rate) { pauses_.set_watchdog(Watchdog::of(watchdog_, rate)); }

    std::uint64_t frames_sent() const { return sent_.frames; }
    /// Summed over the priorities.
    Duration time_paused(Time now) const;
    void report_sent(PortSnapshot& port) const;
    void report_received(Time now, PortSnapshot& port) const;

private:
    struct Tally {
        std::uint64_t frames = 0;
        std::array<std::uint64_t, priority_count> naming{};

        void add(const wire::PfcFrame& frame);
    };

    bool is_up_ = true;
    bool can_pause_;
    PauseSender sender_;
    PauseState pauses_;
    std::optional<Duration> watchdog_;
    Tally sent_;
    Tally received_;
};

}  // namespace spindrift::switching
