// What a selective recovery scheme has to be. schemes/list.cpp lists them.
#pragma once

#include <optional>

#include "common/core/time.hpp"
#include "common/scheme/registry.hpp"
#include "common/scheme/scenario.hpp"
#include "common/wire/selective_ack.hpp"
#include "rnic_emu/qp/gaps.hpp"

namespace spindrift::rnic {
struct QueuePair;
}

namespace spindrift::rnic::recovery {

/// What defaults follow from.
struct Sizing {
    Duration round_trip;
    std::uint32_t packets_per_round_trip;
    /// What it takes of the chip's memory is then the user's choice.
    bool has_chip_budget = false;
};

/// In bytes.
struct Footprint {
    std::uint64_t shared = 0;
    std::uint64_t per_qp = 0;
    std::uint64_t per_qp_in_host = 0;
    /// What every QP uses even without a loss, and the most that all gaps have used at once.
    std::uint64_t idle_per_qp = 0;
    std::uint64_t peak_in_gaps = 0;
    /// Of `shared`, now.
    std::uint64_t taken = 0;
};

/// A QP has waited for an answer for as long as its scheme asked.
struct Silence {
    std::uint32_t earlier_ones;  ///< Since the last progress.
    std::uint64_t packets_in_flight;
    bool has_more_to_send;
    bool suspects_loss;
};

struct Reaction {
    enum class Kind : std::uint8_t { none, probe, timeout };

    /// Unless it is none, the scheme has added to the QP's repairs.
    Kind kind = Kind::none;
    /// Without it, the ACK timeout runs next.
    std::optional<Duration> wait;
    /// For a timeout: how long it was.
    Duration waited;
};

/// A gap that has kept shared memory for too long.
struct Squatter {
    QueuePair* qp;
    Gap gap;
};

enum class Room : std::uint8_t {
    enough,
    out_of_reach,  ///< Beyond a bitmap's end. What is known stays true.
    exhausted,     ///< A pool is empty, and the gap must be given up.
};

struct Traits {
    /// What CM announces. No two schemes have the same, and 0 is go-back-N's.
    std::uint32_t code = 0;
    /// It sends `SackEth`, so it needs a peer that agrees. Otherwise a plain NAK asks for one packet.
    bool extends_wire = true;
    bool places_last_packet_early = false;
    bool slows_down_on_nak = false;
    /// A full reorder buffer ends a gap as an empty pool does. Otherwise the packet counts as lost.
    bool goes_back_when_full = false;
    /// Packets behind a hole do not count against the window.
    bool window_skips_holes = false;
    /// Its requests and READ responses carry a `wire::Attempt`, which tells a late packet from a resent one.
    bool marks_attempts = false;
};

/// One open gap of one QP: which PSNs are missing, from a base that only its user knows up to an end.
struct GapOf {
    const QueuePair& qp;
    Gap gap;
};

/// The transport calls a scheme only for a QP that has a gap, or is about to. A scheme derives from
/// `SchemeOf`, and has a constructor from its `Settings` and a `Sizing`.
class Scheme : public scheme::Instance {
public:
    explicit Scheme(const Traits& own_traits) : traits(own_traits) {}

    const Traits traits;

    // Its store of holes.
    virtual void attach(QueuePair& qp) = 0;
    virtual void detach(QueuePair& qp) = 0;
    virtual bool open(Time now, QueuePair& qp, Gap gap, Psn base) = 0;
    virtual void close(GapOf of) = 0;
    virtual Psn end(GapOf of) = 0;
    /// The holes before it have been asked for again.
    virtual Psn& cursor(GapOf of) = 0;
    /// Everything from the end up to `psn` is missing, and `count` packets from there are not.
    virtual Room extend(GapOf of, Psn base, Psn psn, std::uint32_t count) = 0;
    virtual Room fill(GapOf of, Psn psn) = 0;
    /// The end if there is none.
    virtual Psn next_missing(GapOf of, Psn from) = 0;
    virtual void drop_before(GapOf of, Psn base) = 0;

    virtual Footprint footprint() const = 0;
    /// Whether finding the next hole takes a read across PCIe.
    virtual bool keeps_holes_in_host() const { return false; }
    virtual std::optional<Squatter> find_squatter(Time /*now*/) { return std::nullopt; }

    // Late or lost, in a `requests` or a `responses` gap.
    /// A packet has filled a hole.
    virtual void on_filled(Time /*now*/, GapOf /*of*/, const wire::Bth& /*bth*/) {}
    /// If the newest holes may be packets that are only late: how long until `on_waited` is due.
    virtual std::optional<Duration> begin_wait(GapOf /*of*/) { return std::nullopt; }
    virtual void on_waited(GapOf /*of*/) {}
    /// The holes before it count as lost.
    virtual Psn lost_below(GapOf of) { return end(of); }

    // The responder.
    /// `count` PSNs from `psn` have been entered in the `requests` gap, which ended at `old_end`.
    virtual void on_early_request(QueuePair& /*qp*/, Psn /*old_end*/, Psn /*psn*/, std::uint32_t /*count*/) {}
    /// Whether the gap has a lost hole that no report has shown yet.
    virtual bool has_news(QueuePair& /*qp*/) { return false; }
    /// Empty if a plain ACK is to be sent instead.
    virtual std::optional<wire::SackEth> report(QueuePair& /*qp*/) { return std::nullopt; }

    // The requester.
    /// The most packets that a QP may have unacknowledged.
    virtual std::uint32_t window() const { return Psn::half_space; }
    virtual Room on_report(QueuePair& /*qp*/, Psn /*expected*/, const wire::SackEth& /*sack*/) {
        return Room::exhausted;
    }
    virtual std::optional<Psn> next_resend(QueuePair& /*qp*/, Psn /*expected*/) { return std::nullopt; }
    /// A response that was asked for again has filled a hole that was not the first.
    virtual void on_refetched(QueuePair& /*qp*/, Psn /*psn*/) {}
    /// The first wait for an answer, if it is not the ACK timeout.
    virtual Duration early_timeout() const { return {}; }
    virtual Reaction on_silence(QueuePair& /*qp*/, const Silence& /*silence*/) { return {}; }
};

/// Takes the traits from `Self::own_traits`, and the holes from `Self::store()`, which is like `Bitmaps`.
template <typename Self>
class SchemeOf : public Scheme {
public:
    void attach(QueuePair& qp) final { own_store().attach(qp); }
    void detach(QueuePair& qp) final { own_store().detach(qp); }
    bool open(Time now, QueuePair& qp, Gap gap, Psn base) final {
        return own_store().open(now, qp, gap, base);
    }
    void close(GapOf of) final { own_store().close(of.qp, of.gap); }
    Psn end(GapOf of) final { return view(of).end(); }
    Psn& cursor(GapOf of) final { return view(of).cursor(); }
    Room extend(GapOf of, Psn base, Psn psn, std::uint32_t count) final {
        return view(of).extend(base, psn, count);
    }
    Room fill(GapOf of, Psn psn) final { return view(of).fill(psn); }
    Psn next_missing(GapOf of, Psn from) final { return view(of).next_missing(from); }
    void drop_before(GapOf of, Psn base) final { view(of).drop_before(base); }

private:
    friend Self;

    SchemeOf() : Scheme(Self::own_traits) {}

    auto& own_store() { return static_cast<Self&>(*this).store(); }
    auto view(GapOf of) { return own_store().holes(of.qp, of.gap); }
};

}  // namespace spindrift::rnic::recovery
