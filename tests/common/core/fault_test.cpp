#include "common/core/fault.hpp"

#include <gmock/gmock.h>

#include "common/core/heap_pool.hpp"

namespace spindrift {
namespace {

/// Sends frames numbered from 0, one each microsecond, and gives the numbers of those that came through.
std::vector<int> survivors(const std::vector<Fault>& faults, int count, std::uint64_t seed = 1) {
    HeapPool pool;
    FaultStage stage{faults, seed, pool};
    std::vector<int> through;
    for (int number = 0; number < count; ++number) {
        const Time now = Time{} + microseconds(number);
        Packet packet = pool.allocate(64);
        packet.set_note(number);
        stage.push(now, {&packet, 1});
        if (stage.pull(now, {&packet, 1}) == 1) {
            through.push_back(packet.note<int>());
            pool.release(packet);
        }
    }
    EXPECT_EQ(stage.lost(), count - through.size());
    EXPECT_EQ(pool.in_use(), 0);
    return through;
}

TEST(Fault, LosesItsShareAndKeepsTheOrder) {
    const auto through = survivors({{"flaky", Loss{0.01}}}, 100'000);
    EXPECT_NEAR(static_cast<double>(through.size()), 99'000, 150);
    EXPECT_TRUE(std::ranges::is_sorted(through));
}

TEST(Fault, ActsFromItsStartAndBeforeItsEnd) {
    EXPECT_THAT(survivors({{"outage", Loss{1}, microseconds(2), microseconds(5)}}, 7),
                testing::ElementsAre(0, 1, 5, 6));
}

TEST(Fault, TheSeedDecidesWhichFramesAreLost) {
    const std::vector<Fault> faults{{"flaky", Loss{0.5}}};
    EXPECT_EQ(survivors(faults, 100, 7), survivors(faults, 100, 7));
    EXPECT_NE(survivors(faults, 100, 7), survivors(faults, 100, 8));
}

TEST(Fault, AnotherFaultDoesNotChangeWhatThisOneDraws) {
    EXPECT_EQ(survivors({{"flaky", Loss{0.5}}}, 100),
              survivors({{"none", Loss{0}}, {"flaky", Loss{0.5}}}, 100));
}

TEST(Fault, ReleasesWhatWasNeverPulled) {
    HeapPool pool;
    {
        FaultStage stage{{}, 1, pool};
        stage.push(Time{}, std::array{pool.allocate(64)});
        EXPECT_EQ(stage.next_departure(), Time{});
    }
    EXPECT_EQ(pool.in_use(), 0);
}

}  // namespace
}  // namespace spindrift
