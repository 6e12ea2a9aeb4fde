#include "rnic_emu/transport/repairs.hpp"

#include "rnic_emu/transport/early_responses.hpp"
#include "rnic_emu/transport/requester.hpp"

namespace spindrift::rnic::recovery {
namespace {

class Repairer {
public:
    Repairer(Transport& transport, QueuePair& qp, BurstWriter& writer)
        : scheme_(transport.recovery.of(qp)),
          transport_(transport),
          qp_(qp),
          writer_(writer),
          answered_(answered(transport, qp)) {}

    void send_one() {
        SmallSet<Repair>& repairs = qp_.recovery.repairs;
        if (repairs.has(Repair::lost)) {
            resend_lost();
        } else if (repairs.take(Repair::oldest)) {
            resend(qp_.requester.acknowledged);
        } else if (repairs.take(Repair::expected)) {
            resend(answered_);
        } else if (repairs.take(Repair::newest)) {
            resend_newest();
        } else if (!refetch_next_hole() && !resend_next_hole()) {
            repairs.take(Repair::holes);
        }
    }

private:
    /// Only a part that the responder has executed can have been acknowledged, or be listed alone.
    void resend_lost() {
        const Flight::Entry lost = qp_.flight->lost.pop_front();
        if (qp_.flight->lost.empty()) {
            qp_.recovery.repairs.take(Repair::lost);
        }
        const Sequence oldest = qp_.requester.acknowledged;
        const std::int64_t ahead = lost.psn - Psn{oldest};
        const Sequence first = oldest + std::max<std::int64_t>(ahead, 0);
        if (ahead + lost.psn_count <= 0 || first >= qp_.requester.next) {
            return;
        }
        SendEntry& entry = qp_.request_at(first);
        if (entry.fetches()) {
            resend_fetch(transport_, qp_, entry, first, std::min(oldest + ahead + lost.psn_count, entry.end),
                         writer_);
        } else if (entry.status == Status::success) {
            resend_data(transport_, qp_, entry, first, writer_);
        }
    }

    void resend_newest() {
        if (const Sequence end = qp_.requester.next; end > qp_.requester.acknowledged) {
            const SendEntry& entry = qp_.request_at(end - 1);
            resend(entry.fetches() ? std::max(entry.first, answered_) : end - 1);
        }
    }

    bool refetch_next_hole() {
        if (!qp_.recovery.gaps.has(Gap::responses)) {
            return false;
        }
        const GapOf gap{qp_, Gap::responses};
        const Psn psn = scheme_.cursor(gap) = scheme_.next_missing(gap, scheme_.cursor(gap));
        if (psn - scheme_.lost_below(gap) >= 0) {
            return false;
        }
        transport_.recovery.note_lookup(scheme_, Pipeline::transmit);
        scheme_.cursor(gap) = Psn{end_of_missing(qp_.sequence_of(psn))};
        resend(qp_.sequence_of(psn));
        return true;
    }

    bool resend_next_hole() {
        const GapOf gap{qp_, Gap::reported};
        const auto psn =
            qp_.recovery.gaps.has(gap.gap) ? scheme_.next_resend(qp_, Psn{answered_}) : std::nullopt;
        if (!psn) {
            return false;
        }
        transport_.recovery.note_lookup(scheme_, Pipeline::transmit);
        // A READ request is one packet, however many PSNs it has.
        if (const SendEntry& entry = qp_.request_at(qp_.sequence_of(*psn)); entry.fetches()) {
            scheme_.cursor(gap) = later_of(scheme_.cursor(gap), earlier_of(Psn{entry.end}, scheme_.end(gap)));
        }
        resend(qp_.sequence_of(*psn));
        return true;
    }

    /// Where the run of missing responses from `first` ends, within its request.
    Sequence end_of_missing(Sequence first) {
        Sequence end = qp_.request_at(first).end;
        if (first < answered_) {
            const GapOf gap{qp_, Gap::responses};
            const Sequence limit = std::min(end, answered_);
            for (end = first + 1; end < limit && scheme_.next_missing(gap, Psn{end}) == Psn{end};) {
                ++end;
            }
        }
        return end;
    }

    /// What lies ahead of `next` is about to be sent anyway.
    void resend(Sequence sequence) {
        if (sequence >= qp_.requester.next || (qp_.flight && qp_.flight->looks_after(Psn{sequence}))) {
            return;
        }
        SendEntry& entry = qp_.request_at(sequence);
        if (entry.status != Status::success) {
            return;
        }
        if (!entry.fetches()) {
            resend_data(transport_, qp_, entry, sequence, writer_);
        } else if (entry.first < answered_ || sequence == entry.first) {
            // A part of a READ can be asked for only once the whole has been executed.
            resend_fetch(transport_, qp_, entry, sequence, end_of_missing(sequence), writer_);
        }
    }

    Scheme& scheme_;
    Transport& transport_;
    QueuePair& qp_;
    BurstWriter& writer_;
    Sequence answered_;
};

}  // namespace

bool take_report(Transport& transport, QueuePair& qp, Psn expected, const wire::SackEth& sack) {
    if (qp.recovery.gaps.has(Gap::reported)) {
        follow_responder(transport, qp);
    }
    const Room room = transport.recovery.open(transport.now, qp, Gap::reported, expected)
                          ? transport.recovery.of(qp).on_report(qp, expected, sack)
                          : Room::exhausted;
    if (room == Room::exhausted) {
        transport.recovery.on_exhausted(transport.now, qp, Gap::reported);
    }
    return room != Room::exhausted;
}

void follow_responder(Transport& transport, QueuePair& qp) {
    const Psn expected{answered(transport, qp)};
    const GapOf gap{qp, Gap::reported};
    if (Scheme& scheme = transport.recovery.of(qp); scheme.end(gap) - expected > 0) {
        scheme.drop_before(gap, expected);
    } else {
        transport.recovery.close(qp, Gap::reported);
    }
}

bool has_window_despite_holes(Transport& transport, const QueuePair& qp) {
    const RequesterState& requester = qp.requester;
    Sequence delivered = requester.acknowledged;
    std::uint32_t reach = Psn::half_space;
    if (Scheme& scheme = transport.recovery.of(qp); scheme.traits.window_skips_holes) {
        reach = transport.recovery.reach();
        delivered = qp.recovery.gaps.has(Gap::reported) ? qp.sequence_of(scheme.end({qp, Gap::reported}))
                                                        : answered(transport, qp);
    }
    return requester.next < delivered + qp.attributes.window &&
           requester.next - requester.acknowledged < reach;
}

void send_repair(Transport& transport, QueuePair& qp, BurstWriter& writer) {
    Repairer{transport, qp, writer}.send_one();
}

bool on_early_timeout(Transport& transport, QueuePair& qp) {
    RequesterState& requester = qp.requester;
    const Silence silence{requester.silences++, requester.next - requester.acknowledged,
                          can_send_request(transport, qp), transport.recovery.suspects_loss(qp)};
    const Reaction reaction = transport.recovery.of(qp).on_silence(qp, silence);
    if (reaction.kind == Reaction::Kind::timeout) {
        transport.count_timeout(qp, reaction.waited);
    }
    transport.counters.tail_probes += reaction.kind == Reaction::Kind::probe ? 1 : 0;
    if (reaction.wait) {
        transport.timers.set(qp.slot(), transport.now + *reaction.wait);
    } else {
        transport.start_full_timeout(qp);
    }
    return reaction.kind == Reaction::Kind::timeout;
}

}  // namespace spindrift::rnic::recovery
