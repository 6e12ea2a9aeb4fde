// A device's recovery schemes and the memory that they use. It opens and closes the gaps of QPs.
#pragma once

#include "common/core/timer_queue.hpp"
#include "rnic_emu/counters.hpp"
#include "rnic_emu/recovery/chip_memory.hpp"
#include "rnic_emu/recovery/reorder_buffer.hpp"
#include "rnic_emu/settings.hpp"
#include "rnic_emu/transport/queue_pair.hpp"

namespace spindrift::rnic::recovery {

class Recovery {
public:
    Recovery(const Settings& settings, Rate line_rate, std::span<const TrafficClass> classes,
             std::uint64_t seed, PacketPool& pool, Counters& counters);

    /// What CM announces for a QP with this IP traffic class.
    std::uint32_t code_for(std::uint8_t traffic_class) const {
        return Schemes::codes[static_cast<std::size_t>(scheme_of_dscp_[traffic_class >> 2])];
    }

    /// Whether switches can merge the reports of a multicast group in this class.
    bool suits_groups(std::uint8_t traffic_class) const {
        return Schemes::marks_attempts[static_cast<std::size_t>(scheme_of_dscp_[traffic_class >> 2])];
    }

    /// Gives a QP that is being connected the scheme of its class, as far as its peer allows.
    void attach(QueuePair& qp, std::uint8_t traffic_class, bool peer_has_it);
    /// Does nothing unless it is attached.
    void detach(QueuePair& qp);

    /// Calls `action(scheme)` unless the QP's is go-back-N.
    template <typename Action>
    void visit(const QueuePair& qp, Action action) {
        visit(qp.attributes.recovery, schemes_, action);
    }

    /// True if it is open now.
    template <Scheme S>
    bool open(S& scheme, Time now, QueuePair& qp, Gap gap, Psn base) {
        if (!qp.recovery.gaps.has(gap) && scheme.store().open(now, qp, gap, base)) {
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
    template <Scheme S>
    void note_lookup(const S& scheme, Pipeline pipeline) {
        if (scheme.keeps_holes_in_host()) {
            chip_->read_from_host(pipeline);
        }
    }

    /// By QP slot: the end of a responder's wait for late packets.
    TimerQueue& waits() { return waits_; }
    const TimerQueue& waits() const { return waits_; }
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

private:
    static constexpr std::size_t scheme_count = Schemes::names.size();

    template <typename Instances, typename Action>
    static void visit(SchemeId id, Instances& instances, Action action) {
        std::apply(
            [&](auto&... scheme) {
                std::size_t index = 0;
                ((++index == static_cast<std::size_t>(id) ? action(*scheme) : void()), ...);
            },
            instances);
    }

    SchemeId make(std::string_view name, const Settings& settings, const Sizing& sizing);
    Footprint footprint_of(SchemeId id) const;

    Schemes::Instances schemes_;
    std::array<SchemeId, 64> scheme_of_dscp_{};
    std::array<bool, scheme_count> is_in_use_{};
    std::array<std::uint32_t, scheme_count> qps_{};
    std::array<std::uint32_t, scheme_count> peak_qps_{};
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
