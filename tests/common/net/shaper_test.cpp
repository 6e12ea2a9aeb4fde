#include "common/net/shaper.hpp"

#include <gtest/gtest.h>

namespace spindrift {
namespace {

TEST(Shaper, AMinimumFrameAt800GTakes840Picoseconds) {
    Shaper shaper{gbps(800), {}};
    shaper.send(Time{}, 42);
    EXPECT_EQ(shaper.free_at().ticks, 84);
}

TEST(Shaper, AnOddRateDoesNotDrift) {
    Shaper shaper{gbps(56), {}};
    for (int i = 0; i < 100'000; ++i) {
        shaper.send(shaper.free_at(), 1082);
    }
    EXPECT_NEAR(shaper.free_at().seconds(), 100'000 * 1106 * 8 / 56e9, 1e-7);
}

TEST(Shaper, ALatePollerMakesUpForItsSlackAndNoMore) {
    Shaper shaper{gbps(8), microseconds(10)};
    const Time now = Time{} + seconds(1);
    int frames = 0;
    for (; shaper.is_free(now); ++frames) {
        shaper.send(now, 976);  // 1 us
    }
    EXPECT_EQ(frames, 11);
}

TEST(Shaper, WorksAfterFiveYears) {
    constexpr Duration year = seconds(365 * 24 * 3600);
    const Time now = Time{} + year + year + year + year + year;
    Shaper shaper{gbps(100), {}};
    shaper.send(now, 1226);
    EXPECT_FALSE(shaper.is_free(now));
    EXPECT_EQ(shaper.free_at() - now, nanoseconds(100));
}

}  // namespace
}  // namespace spindrift
