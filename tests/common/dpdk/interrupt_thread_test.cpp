#include "common/dpdk/interrupt_thread.hpp"

#include <future>

#include <gtest/gtest.h>
#include <rte_alarm.h>
#include <sys/mman.h>

#include "common/dpdk/eal.hpp"

namespace spindrift::dpdk {
namespace {

using namespace std::chrono_literals;

struct InterruptThread : testing::Test {
    static void SetUpTestSuite() { start_eal({}, {}, mebibytes(16)); }

    /// Unmaps a page on the interrupt thread, as the memif driver does when its peer dies.
    std::future<void> unmap_there() {
        const auto unmap = [](void* promise) {
            munmap(mmap(nullptr, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1);
            std::promise<void>{std::move(*static_cast<std::promise<void>*>(promise))}.set_value();
        };
        std::future<void> done = unmapped.get_future();
        EXPECT_EQ(rte_eal_alarm_set(1, unmap, &unmapped), 0);
        return done;
    }

    std::promise<void> unmapped;
};

TEST_F(InterruptThread, UnmapsNothingWhileAnLcoreIsInABurst) {
    const UnmapGuard guard{0};
    const std::future<void> done = unmap_there();
    EXPECT_EQ(done.wait_for(100ms), std::future_status::timeout);
    do {
        guard.between_bursts();
    } while (done.wait_for(1ms) == std::future_status::timeout);
}

TEST_F(InterruptThread, RunsNoHandlerWhilePaused) {
    std::future<void> done;
    {
        const InterruptPause pause;
        done = unmap_there();
        EXPECT_EQ(done.wait_for(100ms), std::future_status::timeout);
    }
    done.get();
}

}  // namespace
}  // namespace spindrift::dpdk
