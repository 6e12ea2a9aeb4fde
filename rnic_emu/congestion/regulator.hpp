// Tells each QP's congestion control what happens, and holds the QP to its rate and its window. A QP whose
// `pacing` is free never comes here with its packets.
#pragma once

#include "common/core/timer_queue.hpp"
#include "rnic_emu/config/settings.hpp"
#include "rnic_emu/congestion/scheme.hpp"
#include "rnic_emu/qp/queue_pair.hpp"

namespace spindrift::rnic::congestion {

class Regulator {
public:
    /// `slack` is as for a `Shaper`.
    Regulator(const Settings& settings, std::span<const TrafficClass> classes, Rate line_rate,
              Duration slack);

    /// Every QP starts afresh, as its scheme's defaults may follow from this.
    void set_line_rate(const Settings& settings, Rate line_rate);

    /// Gives a QP the scheme of its IP traffic class. If that needs receipts and the QP has none, it gets the
    /// default, which is what plain RoCEv2 has.
    void attach(Time now, QueuePair& qp, std::uint8_t traffic_class);
    /// Before it is destroyed or reset.
    void forget(const QueuePair& qp);

    /// Empty if its marked packets get no CNP.
    std::optional<Duration> cnp_interval(const QueuePair& qp) const { return use_of(qp).cnp_interval; }

    void on_cnp(Time now, QueuePair& qp);
    /// It fills in what the QP tells of an event.
    void on_lost(QueuePair& qp, Lost lost);
    void on_acked(QueuePair& qp, Acked acked);
    /// After anything that may have lowered the rate or changed the flight.
    void follow(Time now, QueuePair& qp);

    /// Whether a paced QP may send now. If not, its slot comes from `pop_due` when it may. It also comes
    /// when a packet of its flight expires.
    bool admits(Time now, QueuePair& qp);
    /// It has sent the packet that was admitted.
    void on_sent(Time now, QueuePair& qp, std::uint32_t frame_length, bool is_resend);

    Time next_due() const { return timers_.next_deadline(); }
    std::optional<std::uint32_t> pop_due(Time now) { return timers_.pop_expired(now); }

    Counts scheme_counts() const;
    void list_hot(HotLines& hot) const;

private:
    struct Use {
        const Kind* kind;
        bool is_trimmed;
        std::unique_ptr<AnyControl> control;
        std::optional<Duration> cnp_interval;
    };

    struct Flow {
        Time last_start;
        /// The last packet's. They are paid for at the current rate, so that a rise takes effect at once.
        std::uint32_t owed_bytes = 0;
        /// The oldest packet at the last NAK. Selective NAKs go on naming it until it has arrived.
        Sequence last_hole = UINT64_MAX;
    };

    /// Places in `in_use_`.
    struct Choice {
        std::uint8_t with_receipts;
        std::uint8_t without;
    };

    std::uint8_t find_or_add(const Kind& kind, bool is_trimmed, const Settings& settings);
    void build(Use& use, const Settings& settings) const;
    const Use& use_of(const QueuePair& qp) const { return in_use_[qp.attributes.congestion_control]; }

    std::vector<Use> in_use_;
    std::array<Choice, 64> choice_of_dscp_{};
    Duration slack_;
    Rate line_rate_;
    /// Of the schemes that were made for other rates.
    Counts earlier_counts_;
    /// By QP slot.
    std::vector<Flow> flows_;
    TimerQueue timers_;
};

}  // namespace spindrift::rnic::congestion
