// Scenarios drawn from a seed: a topology, mechanisms, workloads, and faults that heal.
#pragma once

#include <cstdint>
#include <string>

#include "common/core/counters.hpp"

namespace spindrift::test {

/// From here on, scenarios also draw the schemes that need receipts, host spraying and trimming.
inline constexpr std::uint64_t first_seed_with_receipts = 1U << 30;
/// From here on they have those or not, and also draw rails, every collective, training jobs and `after`.
inline constexpr std::uint64_t first_seed_with_jobs = 1U << 31;

/// As a file that `spindrift run` takes.
std::string draw_scenario(std::uint64_t seed);

/// One load balancer with default timers, under enough traffic to fill the buffers.
struct LoadedScenario {
    std::string text;
    /// It has a fault, or a scheme that can deliver packets out of order.
    bool may_resend = false;
};

LoadedScenario draw_loaded_scenario(std::uint64_t seed);

inline std::uint64_t value_of(const Counts& counts, std::string_view name) {
    const auto found = std::ranges::find(counts, name, &Count::name);
    return found != counts.end() ? found->value : 0;
}

/// The first and their count, from `SPINDRIFT_FIRST_SEED` and `SPINDRIFT_SEEDS`.
std::pair<std::uint64_t, std::uint64_t> seeds_to_run(std::uint64_t usual_count);

}  // namespace spindrift::test
