// Which CPUs a thread may have, and where they are. None of it needs DPDK.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace spindrift::dpdk {

using Cpus = std::vector<std::uint16_t>;

/// The CPUs that the calling thread may run on.
Cpus allowed_cpus();

/// Confines the calling thread, and says whether it could.
bool run_on(const Cpus& cpus);

/// Why `dpdk.lcores` cannot name this CPU, if so.
std::optional<std::string> cpu_problem(std::uint16_t cpu);

bool is_on_numa_node(std::uint16_t cpu, std::int64_t node);

}  // namespace spindrift::dpdk
