// A responder reports a hole only once it counts as lost, so its requester sees a fabric that keeps order.
// Its notes say that the holes below `overdue_below` are lost, and that those below `fence` will be when the
// wait that is running ends. `mask` has a bit for each of the 64 PSNs before the gap's end, set if it has
// arrived.
#include "common/wire/group_message.hpp"
#include "common/wire/selective_report.hpp"
#include "rnic_emu/qp/queue_pair.hpp"
#include "rnic_emu/recovery/schemes/fasr/fasr.hpp"

namespace spindrift::rnic::recovery {

void Fasr::on_early_request(QueuePair& qp, Psn old_end, Psn psn, std::uint32_t count) {
    const SharedPools::View holes = pools_.holes(qp, Gap::requests);
    std::uint64_t& recent = holes.notes().mask;
    if (holes.end() != old_end) {
        recent = shifted(recent, holes.end() - old_end) | ~shifted(~std::uint64_t{0}, count);
    } else {
        recent |= shifted(1, old_end - psn - 1);
    }
}

void Fasr::on_filled(Time now, QueuePair& qp, const wire::Bth& bth) {
    const wire::Attempt attempt = wire::attempt_of(bth);
    if (attempt == wire::Attempt::repair) {
        waits_[qp.priority].shorten(now, wait_limits_);
    } else if (attempt == wire::Attempt::first) {
        waits_[qp.priority].note_late(now);
        if (pools_.holes(qp, Gap::requests).notes().overdue_below - bth.psn() > 0) {
            waits_[qp.priority].lengthen(now, wait_limits_);
        }
    }
}

/// A multicast keeps to its tree, and so keeps its order.
Duration Fasr::wait_of(const QueuePair& qp) const {
    return qp.attributes.remote_qpn == wire::group_qpn ? Duration{} : waits_[qp.priority].span();
}

std::optional<Duration> Fasr::begin_wait(QueuePair& qp) {
    const SharedPools::View holes = pools_.holes(qp, Gap::requests);
    SharedPools::Notes& notes = holes.notes();
    const Duration wait = wait_of(qp);
    if (wait == Duration{}) {
        notes.overdue_below = notes.fence = holes.end();
    }
    if (notes.fence != notes.overdue_below || notes.fence == holes.end()) {
        return std::nullopt;
    }
    notes.fence = holes.end();
    // A hole can have to sit out two waits, and the requester must hear of it well before it gives up.
    const Duration timeout = qp.attributes.ack_timeout;
    return timeout > Duration{} ? std::min(wait, timeout / 4) : wait;
}

void Fasr::on_waited(QueuePair& qp) {
    SharedPools::Notes& notes = pools_.holes(qp, Gap::requests).notes();
    notes.overdue_below = notes.fence;
}

bool Fasr::has_losses(QueuePair& qp) {
    return pools_.holes(qp, Gap::requests).notes().overdue_below - qp.responder.expected_psn > 0;
}

bool Fasr::has_news(QueuePair& qp) {
    const SharedPools::View holes = pools_.holes(qp, Gap::requests);
    return holes.notes().overdue_below - holes.cursor() > 0;
}

std::optional<wire::SackEth> Fasr::report(QueuePair& qp) {
    const SharedPools::View holes = pools_.holes(qp, Gap::requests);
    const Psn expected = qp.responder.expected_psn;
    const Psn known = holes.notes().overdue_below;
    if (known == holes.end() && wait_of(qp) == Duration{}) {
        holes.cursor() = known;
        return wire::SackEth::make(known - 1, holes.notes().mask, holes.first_holes(expected));
    }
    const auto next_missing = [&](Psn psn) { return holes.next_missing(psn); };
    holes.cursor() = wire::next_report_end(holes.cursor(), known, next_missing);
    return wire::report_up_to(expected, holes.cursor(), next_missing);
}

}  // namespace spindrift::rnic::recovery
