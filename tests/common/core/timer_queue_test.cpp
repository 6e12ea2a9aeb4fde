#include "common/core/timer_queue.hpp"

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

}  // namespace
}  // namespace spindrift
