// Decides what the port sends next. A pause frame goes before all else; then, in the priority whose turn it
// is, control frames, ACKs, selective resends, and the scheduler's choice of data.
#pragma once

#include "common/core/port_sharer.hpp"
#include "common/net/priority_arbiter.hpp"
#include "rnic_emu/port/feedback.hpp"
#include "rnic_emu/port/port.hpp"
#include "rnic_emu/scheduler/scheme.hpp"
#include "rnic_emu/transport/burst_writer.hpp"
#include "rnic_emu/transport/prefetcher.hpp"
#include "rnic_emu/transport/transport.hpp"

namespace spindrift::rnic {

class LaneShares;

/// The time is the transport's.
class Egress {
public:
    Egress(const Settings& settings, const Environment& environment, std::span<const TrafficClass> classes,
           Transport& transport, const QpTable& qps, Port& port, PacketPool& pool, Drops& drops);
    ~Egress();

    /// Queues the QP for whatever it can send now.
    void schedule(QueuePair& qp);
    /// The same for a datagram QP, whose priority is that of its next datagram.
    void schedule_datagrams(QueuePair& qp);
    void send_cnp(QueuePair& qp);

    /// Before the QP is destroyed or reset.
    void forget(const QueuePair& qp);
    void set_share(QueuePair& qp, const Share& share);

    const Tenants& tenants() const { return tenants_; }
    Refusal set_tenant(const TenantSettings& tenant);

    /// Lets the QPs that wait for a next hop try again, if the port has heard of any.
    void resume_after_resolution();

    std::size_t transmit(std::span<Packet> room);

    Time next_departure() const {
        const Time ready =
            std::min({pauses_.resume_at(busy_lanes_ | port_.priorities_with_frames()),
                      pause_sender_.next_departure(), regulator_.next_due(), scheduler_->next_due()});
        return std::max(ready, writer_.shaper().free_at());
    }

    void set_rate(std::optional<Rate> rate);
    /// After the port has been given another speed.
    void follow_speed(const Settings& settings);

    /// Only for one of several lanes.
    Claim claim(Time now);

    PriorityProbe probe_priorities(Time now) const {
        return {busy_lanes_ & ~PauseState{pauses_}.paused(now), turns_};
    }

    PauseState& pauses() { return pauses_; }
    const PauseState& pauses() const { return pauses_; }
    PauseSender& pause_sender() { return pause_sender_; }
    congestion::Regulator& regulator() { return regulator_; }
    Feedback& feedback() { return feedback_; }
    /// Of its congestion controls, its entropy schemes and its scheduler.
    Counts scheme_counts() const;
    const Prefetcher& prefetcher() const { return prefetcher_; }
    void list_hot(HotLines& hot) const;

private:
    struct Lane {
        RingQueue<Qpn> acks;
        /// A hole holds recovery state and the window until it is filled, so a resend does not wait its turn.
        RingQueue<Qpn> repairs;
    };

    void weigh(Time now);
    void fill_burst();
    /// Sends one frame, or one turn of data. False if the priority has no more.
    bool serve(Priority priority);
    void serve_ack(Lane& lane);
    void serve_repair(Lane& lane);
    void serve_data(Priority priority);
    void serve_datagram(QueuePair& qp);
    void send_pause();
    bool has_next_hop(QueuePair& qp);
    /// The QP has had its turn, for which its state had to be on the chip.
    void pay_for_misses(const QueuePair& qp);

    /// An ACK that overtook a READ response would tell the requester that the response was lost.
    static bool has_ack_class(const QueuePair& qp) {
        return qp.attributes.ack_dscp != QpAttributes::own_dscp && !qp.responder.has_served_fetches;
    }
    Priority ack_priority(const QueuePair& qp) const {
        return has_ack_class(qp) ? port_.priorities().of(qp.attributes.ack_dscp, true) : qp.priority;
    }

    Transport& transport_;
    const QpTable& qps_;
    Port& port_;
    PacketPool& pool_;
    Drops& drops_;
    PrioritySet busy_lanes_ = 0;
    PauseSender pause_sender_;
    congestion::Regulator regulator_;
    BurstWriter writer_;
    Prefetcher prefetcher_{qps_, transport_.regions};
    PauseState pauses_;
    PriorityArbiter arbiter_;
    std::array<std::uint64_t, priority_count> turns_{};
    std::array<Lane, priority_count> lanes_;
    Tenants tenants_;
    std::unique_ptr<LaneShares> lane_shares_;
    std::unique_ptr<scheduler::Scheduler> scheduler_;
    std::vector<Qpn> waiting_for_neighbour_;
    /// The datagram QPs that the current burst has served.
    std::vector<QueuePair*> datagram_senders_;
    std::uint32_t neighbour_epoch_ = 0;
    /// As configured, or as a fault has changed it.
    std::optional<Rate> rate_;
    Duration slack_;
    Feedback feedback_;
};

}  // namespace spindrift::rnic
