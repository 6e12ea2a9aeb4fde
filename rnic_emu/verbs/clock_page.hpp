// What a run under the virtual clock shares with its programs: the time, and who waits for what.
// docs/explanations/programs.md has the rules.
#pragma once

#include <array>
#include <atomic>
#include <csignal>
#include <cstdint>

namespace spindrift::rnic::verbs {

namespace variable {
inline constexpr const char* clock_page = "SPINDRIFT_CLOCK_PAGE";
/// An index into `ClockPage::hosts`.
inline constexpr const char* clock_host = "SPINDRIFT_CLOCK_HOST";
inline constexpr const char* cpu_scale = "SPINDRIFT_CLOCK_CPU_SCALE";
}  // namespace variable

/// Wakes a sleeper, or asks a busy thread whether it only spins. A process without the library ignores it.
inline constexpr int nudge_signal = SIGURG;

/// Times are nanoseconds from the run's start.
struct ClockPage {
    static constexpr std::int64_t never = INT64_MAX;
    static constexpr std::uint32_t max_hosts = 1024;
    /// Programs hear of things at multiples of this.
    static constexpr std::int64_t tick = 100;

    struct Sleeper {
        /// 0 in a free slot.
        std::atomic<std::int32_t> process;
        /// 0 for the process's `alarm`.
        std::int32_t thread;
        /// 0 until the rest is filled in.
        std::atomic<std::int64_t> until;
        std::int64_t interval;
    };

    struct Host {
        /// The futex of the threads that have nothing to do until something happens at their RNIC.
        std::atomic<std::uint32_t> epoch;
        std::atomic<std::uint32_t> has_idlers;
        /// When its RNIC last had news for a program.
        std::atomic<std::int64_t> news_at;
        /// When one of its threads last seemed to begin spinning on memory.
        std::atomic<std::int64_t> spin_began_at;
    };

    std::atomic<std::int64_t> now;
    std::int64_t monotonic_at_start;
    std::int64_t realtime_at_start;
    double cycles_per_ns;
    std::int32_t owner;
    /// No later slot has ever been taken.
    std::atomic<std::uint32_t> sleepers_used;
    std::array<Sleeper, 16384> sleepers;
    std::array<Host, max_hosts> hosts;
};

}  // namespace spindrift::rnic::verbs
