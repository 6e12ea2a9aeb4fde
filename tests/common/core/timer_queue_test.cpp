#include "common/core/timer_queue.hpp"

#include <algorithm>
#include <utility>

#include <gtest/gtest.h>

#include "common/core/random.hpp"

namespace spindrift {
namespace {

TEST(TimerQueue, AgreesWithAPlainArrayOfDeadlines) {
    constexpr std::size_t count = 16;
    Random random{1};
    TimerQueue timers;
    timers.resize(count);
    std::vector<Time> deadlines(count, Time::never());
    for (Time now; now.ticks < 20'000; ++now.ticks) {
        const auto id = static_cast<TimerQueue::Id>(random.below(count));
        if (random.chance(0.1)) {
            timers.cancel(id);
            deadlines[id] = Time::never();
        } else {
            deadlines[id] = Time{now.ticks + random.below(40)};
            timers.set(id, deadlines[id]);
        }
        while (const auto expired = timers.pop_expired(now)) {
            ASSERT_EQ(deadlines[*expired], now);
            deadlines[*expired] = Time::never();
        }
        for (const Time deadline : deadlines) {
            ASSERT_GT(deadline, now);
            ASSERT_LE(timers.next_deadline(), deadline);
        }
    }
}

TEST(TimerQueue, ThousandsExpireOnTimeAndInOrder) {
    constexpr TimerQueue::Id count = 2000;
    Random random{2};
    TimerQueue timers;
    timers.resize(count);
    std::vector<Time> deadlines(count, Time::never());
    std::size_t expiries = 0;
    for (Time now; now < Time{} + milliseconds(300);
         now = std::min(now + microseconds(300), timers.next_deadline())) {
        for (int change = 0; change < 5; ++change) {
            const auto id = static_cast<TimerQueue::Id>(random.below(count));
            deadlines[id] = random.chance(0.1)
                                ? Time::never()
                                : now + microseconds(10) * static_cast<int>(random.below(2000));
            deadlines[id] == Time::never() ? timers.cancel(id) : timers.set(id, deadlines[id]);
        }
        ASSERT_LE(timers.next_deadline(), std::ranges::min(deadlines));
        for (; const auto expired = timers.pop_expired(now); ++expiries) {
            ASSERT_EQ(*expired, std::ranges::min_element(deadlines) - deadlines.begin());
            ASSERT_EQ(std::exchange(deadlines[*expired], Time::never()), now);
        }
        ASSERT_GT(std::ranges::min(deadlines), now);
        ASSERT_GT(timers.next_deadline(), now);
    }
    EXPECT_GT(expiries, count);
}

}  // namespace
}  // namespace spindrift
