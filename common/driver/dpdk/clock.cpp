#include "common/driver/dpdk/clock.hpp"

#include <thread>

namespace spindrift::dpdk {

TscClock::Sample TscClock::Sample::take() {
    // The thread may be preempted between the two readings, so the tightest of several tries counts.
    Sample best{};
    std::uint64_t best_width = UINT64_MAX;
    for (int attempt = 0; attempt < 8; ++attempt) {
        const std::uint64_t before = rte_rdtsc_precise();
        const auto time = std::chrono::steady_clock::now();
        const std::uint64_t width = rte_rdtsc_precise() - before;
        if (width < best_width) {
            best = {before + width / 2, time};
            best_width = width;
        }
    }
    return best;
}

TscClock TscClock::calibrated_since(const Sample& earlier) {
    std::this_thread::sleep_until(earlier.time + std::chrono::milliseconds{20});
    const Sample now = Sample::take();
    const std::chrono::duration<double> elapsed = now.time - earlier.time;
    return {static_cast<std::uint64_t>(static_cast<double>(now.cycles - earlier.cycles) / elapsed.count()),
            now.cycles};
}

}  // namespace spindrift::dpdk
