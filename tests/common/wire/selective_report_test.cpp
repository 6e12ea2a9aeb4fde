// A requester must learn of every hole, and of nothing else, from the reports that a gap is cut into.
#include "common/wire/selective_report.hpp"

#include <set>

#include <gtest/gtest.h>

#include "common/core/random.hpp"

namespace spindrift::wire {
namespace {

TEST(SelectiveReport, TheStepsShowExactlyTheHolesAcrossTheWrap) {
    constexpr std::int32_t length = 1000;
    const Psn first{Psn::mask - 300};
    Random random{1};
    for (const double share : {0.001, 0.02, 0.3, 0.9}) {
        std::set<std::int32_t> holes{0};
        for (std::int32_t offset = 1; offset < length - 1; ++offset) {
            if (random.chance(share)) {
                holes.insert(offset);
            }
        }
        const auto next_missing = [&](Psn psn) {
            const auto hole = holes.lower_bound(psn - first);
            return first + (hole != holes.end() ? *hole : length);
        };
        std::set<std::int32_t> shown;
        for (Psn told = first; told != first + length;) {
            const Psn end = next_report_end(told, first + length, next_missing);
            ASSERT_GT(end - told, 0);
            const SackEth report = report_up_to(first, end, next_missing).value_or(SackEth{});
            ASSERT_EQ(report.newest(), end - 1);
            // What lies before the mask is like its oldest packet.
            for (; told != end; told += 1) {
                if ((report.arrived.get() >> std::min(end - told - 1, 63) & 1) == 0) {
                    shown.insert(told - first);
                }
            }
        }
        EXPECT_EQ(shown, holes) << share;
    }
}

}  // namespace
}  // namespace spindrift::wire
