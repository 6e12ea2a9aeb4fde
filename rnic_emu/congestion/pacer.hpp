// Spaces the packets of the QPs that congestion control has slowed down. The others never come here.
#pragma once

#include "common/core/timer_queue.hpp"
#include "rnic_emu/settings.hpp"
#include "rnic_emu/transport/queue_pair.hpp"

namespace spindrift::rnic::congestion {

class Pacer {
public:
    /// `slack` is as for a `Shaper`.
    Pacer(const Settings& settings, Rate line_rate, Duration slack);

    /// Makes room for the QP slots below `count`.
    void resize(std::size_t count);
    void forget(const QueuePair& qp) { timers_.cancel(qp.slot()); }

    /// Empty if marked packets get no CNP.
    std::optional<Duration> cnp_interval() const { return cnp_interval_; }
    void on_cnp(Time now, QueuePair& qp);

    /// Whether a paced QP may send now. If not, its slot comes from `pop_due` when it may.
    bool admits(Time now, QueuePair& qp);
    /// It has sent the packet that was admitted.
    void charge(const QueuePair& qp, std::uint32_t frame_length) {
        flows_[qp.slot()].owed_bytes = wire::link_bytes(frame_length);
    }

    Time next_due() const { return timers_.next_deadline(); }
    std::optional<std::uint32_t> pop_due(Time now) { return timers_.pop_expired(now); }

private:
    struct Flow {
        Schemes::AnyState state;
        Time last_start;
        /// The last packet's. They are paid for at the current rate, so that a rise takes effect at once.
        std::uint32_t owed_bytes = 0;
    };

    Schemes::Any scheme_;
    std::optional<Duration> cnp_interval_;
    Duration slack_;
    std::vector<Flow> flows_;
    TimerQueue timers_;
};

}  // namespace spindrift::rnic::congestion
