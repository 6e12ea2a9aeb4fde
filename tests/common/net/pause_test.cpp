#include "common/net/pause.hpp"

#include <gtest/gtest.h>

#include "common/net/priority_arbiter.hpp"

namespace spindrift {
namespace {

constexpr PrioritySet third = 1U << 3;

Time at(std::int64_t us) {
    return Time{} + microseconds(us);
}

wire::PfcFrame pause_of(Priority priority, std::uint16_t quanta) {
    auto frame = wire::PfcFrame::from({});
    frame.pause(priority, quanta);
    return frame;
}

TEST(PauseState, APauseLastsItsQuantaAtTheLinksRateUnlessItIsResumed) {
    PauseState state{gbps(100), third, {}};
    state.obey(at(10), pause_of(3, 1000));
    state.obey(at(10), pause_of(4, 1000));
    EXPECT_EQ(state.paused(at(15)), third);
    EXPECT_EQ(state.resume_at(third), at(10) + nanoseconds(5120));
    EXPECT_EQ(state.resume_at(third | 1), Time{});
    EXPECT_EQ(state.paused(at(16)), 0);

    state.obey(at(20), pause_of(3, 0xffff));
    state.obey(at(23), pause_of(3, 0));
    EXPECT_EQ(state.paused(at(23)), 0);
    EXPECT_EQ(state.time_paused(at(99), 3), nanoseconds(8120));
}

TEST(PauseState, TheWatchdogEndsAStormAndIgnoresItForAsLongAgain) {
    PauseState state{gbps(100), third, {milliseconds(1)}};
    for (std::int64_t us = 0; us < 2500; us += 100) {
        state.obey(at(us), pause_of(3, 0xffff));
        EXPECT_EQ(state.paused(at(us)) == 0, us >= 1000 && us < 2000) << us;
    }
    EXPECT_EQ(state.watchdog_trips(at(2500)), 1);
}

TEST(PauseSender, RefreshesInTimeAndResumesOnce) {
    PauseSender sender{gbps(100)};
    sender.pause(3);
    sender.resume(3);
    EXPECT_EQ(sender.next_departure(), Time::never());

    sender.pause(3);
    EXPECT_EQ(sender.take(at(0), {}).quanta[3].get(), 0xffff);
    EXPECT_LT(sender.next_departure(), Time{} + longest_pause(gbps(100)) / 2);
    sender.resume(3);
    const wire::PfcFrame resume = sender.take(at(1), {});
    EXPECT_TRUE(resume.names(3));
    EXPECT_EQ(resume.quanta[3].get(), 0);
    EXPECT_EQ(sender.next_departure(), Time::never());
}

TEST(PriorityArbiter, StrictGoesFirstAndTheRestShareBytesByWeight) {
    PriorityArbiter arbiter{std::array<std::uint32_t, 3>{1, 0, 3}};
    EXPECT_EQ(arbiter.next(0b111), 1);
    // Sending alone earns priority 0 no debt, and priority 2 no credit.
    for (int i = 0; i < 1000; ++i) {
        arbiter.charge(0, 4000);
    }
    std::array<double, 3> bytes{};
    for (int i = 0; i < 20'000; ++i) {
        const Priority priority = arbiter.next(0b101);
        const std::uint32_t length = priority == 0 ? 4000 : 100;
        arbiter.charge(priority, length);
        bytes.at(priority) += wire::link_bytes(length);
    }
    EXPECT_NEAR(bytes[2] / bytes[0], 3, 0.03);
}

}  // namespace
}  // namespace spindrift
