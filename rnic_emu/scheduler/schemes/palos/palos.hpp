// Palos: the port's bytes are shared among tenants by their weights, and each tenant's among its QPs by
// theirs, a chunk at a time. Small messages of latency-sensitive QPs go first, within a cap.
#pragma once

#include "common/core/ring_queue.hpp"
#include "common/core/timer_queue.hpp"
#include "rnic_emu/scheduler/scheme.hpp"
#include "rnic_emu/scheduler/schemes/palos/calendar.hpp"

namespace spindrift::rnic::scheduler {

class Palos : public Scheduler {
public:
    static constexpr std::string_view name = "palos";

    struct Settings {
        static constexpr std::string_view help = "Palos's values. Weights are set for tenants and workloads.";

        Bytes chunk{1500};
        Bytes latency_size = kibibytes(1);
        double latency_share = 0.1;
        Bytes latency_burst = kibibytes(8);
    };

    static Bytes turn(const Settings& settings) { return settings.chunk; }

    Palos(const Settings& settings, const Setup& setup);

    void add(Time now, const QueuePair& qp) override;
    bool has_ready(Priority priority) const override {
        return !lanes_[priority].express.empty() || !lanes_[priority].tenants.empty();
    }
    Turn next(Priority priority) override;
    void served(Time now, const QueuePair& qp, std::uint32_t cost, bool is_ready) override;
    void skip(Priority priority) override { dequeue(lanes_[priority].serving); }
    void charge(Time now, const QueuePair& qp, std::uint32_t cost) override;
    bool forget(const QueuePair& qp) override;

    Time next_due() const override { return throttles_.next_deadline(); }
    PrioritySet release(Time now) override;
    void reread_tenants(Time now) override;

private:
    /// A QP.
    struct Flow {
        Place place;
        wire::Qpn qpn = 0;
        /// None until it is first added.
        MemberId group = no_member;
        /// Of its chunk, or of its express message.
        std::int32_t bytes_left = 0;
        /// The cost of its next message, if only the caps kept that from going first.
        std::uint32_t hoped_cost = 0;
        bool is_express = false;
        bool is_latency_sensitive = false;
        bool is_among_hopefuls = false;
    };

    /// A tenant's QPs in one priority.
    struct Group {
        Place place;
        std::uint16_t tenant = 0;
        Priority priority = 0;
        /// Since its tenant was last released.
        bool has_sent = false;
        std::int32_t weight = 0;
        std::uint32_t latency_flows = 0;
        /// The lane's `sent_bytes` at which its express messages are paid off.
        std::uint64_t express_paid_at = 0;
        Calendar flows;
    };

    struct Tenant {
        bool is_throttled = false;
        std::optional<Rate> rate_limit;
        /// How far it may fall behind its limit, and then catch up.
        Duration slack;
        /// When the limit has paid for all that it has sent.
        Time paid_at;
        std::array<MemberId, priority_count> groups{};
    };

    struct Lane {
        Rota express;
        std::uint64_t sent_bytes = 0;
        /// The flow that `next` named.
        MemberId serving = no_member;
        /// The flow whose chunk has begun, if any.
        MemberId in_chunk = no_member;
        /// Summed over the groups that are queued, and over those with latency-sensitive flows.
        std::int32_t queued_weight = 0;
        std::int32_t latency_weight = 0;
        /// Flows that wait their turn, and go first after all if the caps allow it before then.
        RingQueue<MemberId> hopefuls;
        Calendar tenants;
    };

    std::uint32_t longest_turn() const;
    Flow& flow_of(const QueuePair& qp);
    MemberId group_of(std::uint16_t tenant, Priority priority);
    void set_weight(Group& group, std::int32_t weight);
    bool admit_express(Flow& flow);
    void reconsider_one(Lane& lane);
    void enter(MemberId group);
    void leave(MemberId group);
    void enqueue(MemberId id);
    void dequeue(MemberId id);
    void bill(Time now, Flow& flow, std::uint32_t cost);
    void throttle(std::uint16_t index);

    Settings settings_;
    const Tenants* policy_;
    Duration slack_;
    /// The latest time that it was told.
    Time now_;
    /// By QP slot.
    std::vector<Flow> flows_;
    std::vector<Group> groups_;
    std::vector<Tenant> tenants_;
    std::vector<Lane> lanes_;
    /// By tenant.
    TimerQueue throttles_;
};

void describe(config::Section& section, Palos::Settings& settings);

}  // namespace spindrift::rnic::scheduler
