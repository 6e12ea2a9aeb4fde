// Scenarios drawn from a seed: a topology, mechanisms, workloads, and faults that heal.
#pragma once

#include <cstdint>
#include <string>

namespace spindrift::test {

/// As a file that `spindrift run` takes.
std::string draw_scenario(std::uint64_t seed);

}  // namespace spindrift::test
