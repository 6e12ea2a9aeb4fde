// A device's recovery schemes and the memory that they use. It opens and closes the gaps of QPs.
#pragma once

#include "common/core/timer_queue.hpp"
#include "rnic_emu/api/counters.hpp"
#include "rnic_emu/config/settings.hpp"
#include "rnic_emu/qp/queue_pair.hpp"
#include "rnic_emu/recovery/chip_memory.hpp"
#include "rnic_emu/recovery/reorder_buffer.hpp"
#include "rnic_emu/recovery/scheme.hpp"

namespace spindrift::rnic::recovery {

class Recovery {
public:
    Recovery(const Settings& settings, Rate line_rate, std::span<const TrafficClass> classes,
             std::uint64_t seed, PacketPool& pool, Counters& counters);

    /// What CM announces for a QP with this IP traffic class.
    std::uint32_t code_for(std::uint8_t traffic_class) const {
        const Scheme* scheme = scheme_for(traffic_class);
        return scheme != nullptr ? scheme->traits.code : 0;
    }

    /// Whether switches can merge the reports of a multicast group in this class.
    bool suits_groups(std::uint8_t traffic_class) const {
        const Scheme* scheme = scheme_for(traffic_class);
        return scheme != nullptr && scheme->traits.marks_attempts;
    }

    /// Gives a QP that is being connected the scheme of its class, as far as its peer allows.
    void attach(QueuePair& qp, std::uint8_t traffic_class, bool peer_has_it);
    /// Does nothing unless it is attached.
    void detach(QueuePair& qp);

    /// Null if the QP's is go-back-N.
    Scheme* find(const QueuePair& qp) const { return in_use_[qp.attributes.recovery].scheme.get(); }
    /// For a QP that has a gap, or resends selectively.
    Scheme& of(const QueuePair& qp) const {
        assert(find(qp) != nullptr);
        return *find(qp);
    }

    /// True if it is open now.
    bool open(Time now, QueuePair& qp, Gap gap, Psn base) {
        if (!qp.recovery.gaps.has(gap) && of(qp).open(now, qp, gap, base)) {
            qp.recovery.gaps.add(gap);
            ++open_gaps_;
        }
        return qp.recovery.gaps.has(gap);
    }

    /// Forgets a gap, if it is open, with the packets that waited in it.
    void close(QueuePair& qp, Gap gap);
    /// Forgets what the requester knew and meant to repair.
    void close_requester(QueuePair& qp);
    void close_all(QueuePair& qp);

    /// A pool has failed the QP, whose caller falls back to go-back-N. Makes room for the next time, if it
    /// can.
    void on_exhausted(Time now, QueuePair& qp, Gap gap);

    /// The scheme has looked for the next hole.
    void note_lookup(const Scheme& scheme, Pipeline pipeline) {
        if (chip_ && scheme.keeps_holes_in_host()) {
            chip_->read_from_host(pipeline);
        }
    }

    /// Lets the scheme wait for late packets in a `requests` or a `responses` gap.
    void begin_wait(Time now, QueuePair& qp, Gap gap) {
        if (const std::optional<Duration> wait = of(qp).begin_wait({qp, gap})) {
            waits_.set(wait_of(qp, gap), now + *wait);
        }
    }
    /// A QP's slot, and the gap whose wait is over.
    std::optional<std::pair<std::uint32_t, Gap>> pop_ended_wait(Time now) {
        const auto id = waits_.pop_expired(now);
        return id ? std::optional{std::pair{*id / 2, static_cast<Gap>(*id % 2)}} : std::nullopt;
    }
    Time next_deadline() const { return waits_.next_deadline(); }

    ReorderBuffer& reorder_buffer() { return reorder_buffer_; }
    /// Null if nothing is ever read across PCIe.
    ChipMemory* chip() { return chip_.get(); }

    /// The pools of all schemes in use, and the most that one QP takes.
    Footprint on_chip() const;
    /// How far a requester may run ahead of a hole, so that a peer like itself can keep what follows.
    std::uint32_t reach() const { return reach_; }
    /// Whether a QP's silence is likely to be a loss, and not a queue.
    bool suspects_loss(const QueuePair& qp) const;

    /// Fills in the counters that measure memory.
    void report(Counters& counters) const;
    Counts scheme_counts() const;
    void list_hot(HotLines& hot) const { hot.add_between(waits_, chip_); }

private:
    struct Use {
        const Kind* kind = nullptr;
        std::unique_ptr<Scheme> scheme;
        std::uint32_t qps = 0;
        std::uint32_t peak_qps = 0;

        Footprint footprint() const;
    };

    static TimerQueue::Id wait_of(const QueuePair& qp, Gap gap) {
        return qp.slot() * 2 + static_cast<std::uint32_t>(gap);
    }

    std::uint8_t find_or_add(std::string_view name, const Settings& settings, const Sizing& sizing);
    const Scheme* scheme_for(std::uint8_t traffic_class) const {
        return in_use_[scheme_of_dscp_[traffic_class >> 2]].scheme.get();
    }

    /// The first is go-back-N, which any QP can fall back to.
    std::vector<Use> in_use_ = std::vector<Use>(1);
    std::array<std::uint8_t, 64> scheme_of_dscp_{};
    std::uint32_t window_;
    std::uint32_t reach_;
    PrioritySet lossless_;
    std::uint32_t qp_context_;
    std::uint64_t open_gaps_ = 0;
    TimerQueue waits_;
    ReorderBuffer reorder_buffer_;
    std::unique_ptr<ChipMemory> chip_;
    Counters& counters_;
};

}  // namespace spindrift::rnic::recovery
