#include "common/driver/dpdk/cpus.hpp"

#include <filesystem>
#include <future>

#include <fmt/format.h>
#include <sched.h>

namespace spindrift::dpdk {

Cpus allowed_cpus() {
    cpu_set_t set{};
    sched_getaffinity(0, sizeof set, &set);
    Cpus cpus;
    for (std::uint16_t cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
        if (CPU_ISSET(cpu, &set)) {
            cpus.push_back(cpu);
        }
    }
    return cpus;
}

bool run_on(const Cpus& cpus) {
    cpu_set_t set{};
    for (const std::uint16_t cpu : cpus) {
        CPU_SET(cpu, &set);
    }
    return sched_setaffinity(0, sizeof set, &set) == 0;
}

std::optional<std::string> cpu_problem(std::uint16_t cpu) {
    // A thread tries, because one may leave the CPUs that it inherited, though not those of its cpuset.
    if (std::async(std::launch::async, run_on, Cpus{cpu}).get()) {
        return std::nullopt;
    }
    return fmt::format("dpdk.lcores: CPU {} is not available here: choose from {}", cpu,
                       fmt::join(allowed_cpus(), ", "));
}

bool is_on_numa_node(std::uint16_t cpu, std::int64_t node) {
    std::error_code ignored;
    return std::filesystem::exists(fmt::format("/sys/devices/system/cpu/cpu{}/node{}", cpu, node), ignored);
}

}  // namespace spindrift::dpdk
