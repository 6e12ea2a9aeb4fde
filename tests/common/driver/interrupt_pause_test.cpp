#include "common/driver/dpdk/interrupt_pause.hpp"

#include <future>

#include <gtest/gtest.h>
#include <rte_alarm.h>

#include "common/driver/dpdk/eal.hpp"

namespace spindrift::dpdk {
namespace {

using namespace std::chrono_literals;

TEST(InterruptPause, KeepsHandlersFromRunning) {
    start_eal({}, {}, mebibytes(16));
    const auto handler = [](void* promise) {
        std::promise<void>{std::move(*static_cast<std::promise<void>*>(promise))}.set_value();
    };
    std::promise<void> handled;
    std::future<void> done = handled.get_future();
    {
        const InterruptPause pause;
        EXPECT_EQ(rte_eal_alarm_set(1, handler, &handled), 0);
        EXPECT_EQ(done.wait_for(100ms), std::future_status::timeout);
    }
    done.get();
}

}  // namespace
}  // namespace spindrift::dpdk
