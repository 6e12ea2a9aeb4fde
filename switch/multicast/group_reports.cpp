// Merges the reports of selective receivers into those of one receiver that lacks whatever any of them does.
#include <algorithm>

#include "common/wire/selective_report.hpp"
#include "switch/multicast/group.hpp"

namespace spindrift::switching::multicast {

bool Group::note_report(const Branch& from, Psn psn, Sequence expected, const wire::SackEth* report) {
    const std::size_t index = index_of(from);
    const std::int32_t ahead = report != nullptr ? report->newest() - psn : 0;
    if (ahead <= 0 || expected + ahead >= end) {
        if (reports_) {
            // A receiver that has discarded what it had reported knows less than before.
            const bool may_be_slowest = from.station == reports_->slowest || expected < reports_->known;
            reports_->slowest = may_be_slowest ? no_station : reports_->slowest;
            reports_->gaps.close(index);
        }
        return false;
    }
    if (!reports_) {
        reports_ = std::make_unique<Reports>(Reports{Gaps{branches.size()}});
    }
    const bool was_open = reports_->gaps.is_open(index);
    reports_->gaps.enter(index, expected, expected + ahead + 1, *report);
    reports_->slowest = from.station == reports_->slowest || !was_open ? no_station : reports_->slowest;
    // A source that goes back needs one NAK for each hole, however often that is reported.
    return is_source_selective || (was_open && expected == expected_by(from));
}

/// Of equals it takes the last, whose feedback also tends to come last.
void Group::find_slowest() {
    Reports& reports = *reports_;
    reports.known = end;
    for (const Branch& branch : branches) {
        const Sequence known = std::max(expected_by(branch), reports.gaps.end_of(index_of(branch)));
        if (branch.station != source && known <= reports.known) {
            reports.known = known;
            reports.slowest = branch.station;
        }
    }
}

std::optional<Answer> Group::merge_reports(bool even_without_news) {
    Reports& reports = *reports_;
    if (!is_source_selective || !reports.gaps.is_any_open()) {
        return std::nullopt;
    }
    if (reports.slowest == no_station) {
        find_slowest();
    }
    const Branch* to = find(source);
    if (to == nullptr || reports.known <= acknowledged) {
        return std::nullopt;
    }
    // From here on in the source's PSNs.
    const Psn expected = Psn{acknowledged} + lead_of(*to);
    const auto psn_of = [&](Sequence sequence) {
        return expected + static_cast<std::uint32_t>(std::min(sequence, reports.known) - acknowledged);
    };
    const auto next_missing = [&](Psn psn) {
        return psn_of(reports.gaps.next_missing(acknowledged + (psn - expected)));
    };
    const Psn before =
        reports.told > acknowledged && reports.told <= reports.known ? psn_of(reports.told) : expected;
    const Psn told = wire::next_report_end(before, psn_of(reports.known), next_missing);
    reports.told = acknowledged + (told - expected);
    const auto report =
        told != before || even_without_news ? wire::report_up_to(expected, told, next_missing) : std::nullopt;
    return report ? std::optional{Answer{Syndrome::sequence_error, expected, report}} : std::nullopt;
}

}  // namespace spindrift::switching::multicast
