// The wait for late requests and READ responses. A gap's notes say that the holes below `overdue_below` are
// lost, and that those below `fence` will be when the wait that is running ends.
#include "common/wire/group_message.hpp"
#include "rnic_emu/qp/queue_pair.hpp"
#include "rnic_emu/recovery/schemes/fasr/fasr.hpp"

namespace spindrift::rnic::recovery {

void Fasr::on_filled(Time now, GapOf of, const wire::Bth& bth) {
    const wire::Attempt attempt = wire::attempt_of(bth);
    if (attempt == wire::Attempt::repair) {
        waits_[of.qp.priority].shorten(now, wait_limits_);
    } else if (attempt == wire::Attempt::first) {
        waits_[of.qp.priority].note_late(now);
        pools_.grow(sprayed_size_);
        if (pools_.holes(of.qp, of.gap).notes().overdue_below - bth.psn() > 0) {
            waits_[of.qp.priority].lengthen(now, wait_limits_);
        }
    }
}

/// A multicast keeps to its tree, and so keeps its order.
Duration Fasr::wait_of(const QueuePair& qp) const {
    return qp.attributes.remote_qpn == wire::group_qpn ? Duration{} : waits_[qp.priority].span();
}

std::optional<Duration> Fasr::begin_wait(GapOf of) {
    const SharedPools::View holes = pools_.holes(of.qp, of.gap);
    SharedPools::Notes& notes = holes.notes();
    const Duration wait = wait_of(of.qp);
    if (wait == Duration{}) {
        notes.overdue_below = notes.fence = holes.end();
    }
    if (notes.fence != notes.overdue_below || notes.fence == holes.end()) {
        return std::nullopt;
    }
    notes.fence = holes.end();
    // A hole can have to sit out two waits, and must be repaired well before the requester gives up.
    const Duration timeout = of.qp.attributes.ack_timeout;
    return timeout > Duration{} ? std::min(wait, timeout / 4) : wait;
}

void Fasr::on_waited(GapOf of) {
    SharedPools::Notes& notes = pools_.holes(of.qp, of.gap).notes();
    notes.overdue_below = notes.fence;
}

}  // namespace spindrift::rnic::recovery
