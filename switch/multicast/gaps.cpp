#include "switch/multicast/gaps.hpp"

#include <algorithm>
#include <bit>

namespace spindrift::switching::multicast {

using wire::SackEth;

void Gaps::enter(std::size_t branch, Sequence expected, Sequence end, const SackEth& report) {
    Gap& gap = gaps_[branch];
    open_ += gap.end == 0 ? 1 : 0;
    // The report has the last word on the first packets, which also mends what a lost report would have told.
    const Sequence exact_end = std::min(expected + SackEth::span, end);
    gap.holes.erase(gap.holes.begin(), std::ranges::lower_bound(gap.holes, exact_end));
    auto place = gap.holes.begin();
    for (std::uint64_t rest = report.missing.get() | 1; rest != 0; rest &= rest - 1) {
        if (const Sequence hole = expected + std::countr_zero(rest); hole < exact_end) {
            place = gap.holes.insert(place, hole) + 1;
        }
    }
    gap.end = std::max(gap.end, exact_end);
    extend(gap, end, report.arrived.get());
}

/// As at a requester, what lies before the mask is taken to be like the oldest packet in it.
void Gaps::extend(Gap& gap, Sequence end, std::uint64_t arrived) {
    if (gap.end + SackEth::span < end && arrived >> (SackEth::span - 1) != 0) {
        gap.end = end - SackEth::span;
    }
    for (; gap.end < end && gap.holes.size() < max_holes; ++gap.end) {
        if (const Sequence age = end - 1 - gap.end; age >= SackEth::span || (arrived >> age & 1) == 0) {
            gap.holes.push_back(gap.end);
        }
    }
}

void Gaps::close(std::size_t branch) {
    Gap& gap = gaps_[branch];
    open_ -= gap.end != 0 ? 1 : 0;
    gap.end = 0;
    gap.holes.clear();
}

bool Gaps::has_arrived(std::size_t branch, Sequence packet) const {
    return packet < gaps_[branch].end && !std::ranges::binary_search(gaps_[branch].holes, packet);
}

Sequence Gaps::next_missing(Sequence from) const {
    Sequence first = none;
    for (const Gap& gap : gaps_) {
        if (const auto hole = std::ranges::lower_bound(gap.holes, from); hole != gap.holes.end()) {
            first = std::min(first, *hole);
        }
    }
    return first;
}

std::size_t Gaps::memory() const {
    std::size_t bytes = sizeof *this + gaps_.capacity() * sizeof(Gap);
    for (const Gap& gap : gaps_) {
        bytes += gap.holes.capacity() * sizeof(Sequence);
    }
    return bytes;
}

}  // namespace spindrift::switching::multicast
