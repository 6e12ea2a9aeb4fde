// Both ways of keeping holes, against a plain set.
#include <set>

#include <gtest/gtest.h>

#include "common/core/random.hpp"
#include "rnic_emu/qp/queue_pair.hpp"
#include "rnic_emu/recovery/bitmaps.hpp"
#include "rnic_emu/recovery/schemes/fasr/shared_pools.hpp"

namespace spindrift::rnic::recovery {
namespace {

constexpr std::uint32_t span = 1024;

template <typename Store>
void compare_with_a_set(Store& store, QueuePair& qp, std::uint64_t seed) {
    Random random{seed};
    std::uint64_t base = Psn::mask - random.below(3000);
    std::uint64_t end = base;
    std::set<std::uint64_t> missing;
    ASSERT_TRUE(store.open({}, qp, Gap::requests, Psn{base}));
    const auto holes = store.holes(qp, Gap::requests);
    for (int step = 0; step < 1000; ++step) {
        const std::uint64_t somewhere = base + random.below(end - base + 1);
        const auto next = missing.lower_bound(somewhere);
        ASSERT_EQ(holes.next_missing(Psn{somewhere}), Psn{next != missing.end() ? *next : end});
        const std::uint64_t lost = random.below(random.chance(0.1) ? 200 : 3);
        const auto arrived = static_cast<std::uint32_t>(random.below(random.chance(0.1) ? 200 : 3));
        if (random.chance(0.4) && next != missing.end()) {
            ASSERT_EQ(holes.fill(Psn{*next}), Room::enough);
            missing.erase(next);
        } else if (end + lost + arrived - base > span || random.chance(0.05)) {
            holes.drop_before(Psn{base = somewhere});
            missing.erase(missing.begin(), next);
        } else {
            ASSERT_EQ(holes.extend(Psn{base}, Psn{end + lost}, arrived), Room::enough);
            for (std::uint64_t each = end; each < end + lost; ++each) {
                missing.insert(each);
            }
            end += lost + arrived;
        }
    }
    store.close(qp, Gap::requests);
}

/// How many packets, of which every other is lost, a gap takes before a pool fails it.
std::uint32_t fill_up(SharedPools& pools, QueuePair& qp) {
    pools.attach(qp);
    if (!pools.open({}, qp, Gap::requests, Psn{})) {
        return 0;
    }
    std::uint32_t psn = 1;
    while (pools.holes(qp, Gap::requests).extend(Psn{}, Psn{psn}, 1) == Room::enough) {
        psn += 2;
    }
    return psn - 1;
}

TEST(Holes, BitmapsAgreeWithASet) {
    Bitmaps bitmaps{{span, span, 0}};
    QueuePair qp;
    bitmaps.attach(qp);
    for (std::uint64_t seed = 1; seed <= 100 && !HasFailure(); ++seed) {
        compare_with_a_set(bitmaps, qp, seed);
    }
}

TEST(Holes, SharedPoolsAgreeWithASetAndAreWholeAfterwards) {
    SharedPools pools{{1, 64}, seconds(1)};
    QueuePair qp;
    pools.attach(qp);
    for (std::uint64_t seed = 1; seed <= 100 && !HasFailure(); ++seed) {
        compare_with_a_set(pools, qp, seed);
    }
    EXPECT_EQ(fill_up(pools, qp), 32 * 64);
}

TEST(Holes, OneGapGetsHalfOfTheFreeBlocks) {
    SharedPools pools{{3, 8}, seconds(1)};
    std::array<QueuePair, 4> qps{{{.qpn = 16}, {.qpn = 17}, {.qpn = 18}, {.qpn = 19}}};
    EXPECT_EQ(fill_up(pools, qps[0]), 4 * 64);
    EXPECT_EQ(fill_up(pools, qps[1]), 2 * 64);
    EXPECT_EQ(fill_up(pools, qps[2]), 64);
    EXPECT_EQ(fill_up(pools, qps[3]), 0);
}

TEST(Holes, OneRunOfAnyLengthNeedsNoBlock) {
    SharedPools pools{{1, 0}, seconds(1)};
    QueuePair qp;
    pools.attach(qp);
    ASSERT_TRUE(pools.open({}, qp, Gap::requests, Psn{}));
    EXPECT_EQ(pools.holes(qp, Gap::requests).extend(Psn{}, Psn{100'000}, 1), Room::enough);
    EXPECT_EQ(pools.holes(qp, Gap::requests).extend(Psn{}, Psn{100'002}, 1), Room::exhausted);
}

}  // namespace
}  // namespace spindrift::rnic::recovery
