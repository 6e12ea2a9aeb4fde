// A responder reports a hole only once it counts as lost, so its requester sees a fabric that keeps order.
// In its notes, `mask` has a bit for each of the 64 PSNs before the gap's end, set if it has
// arrived.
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
