#include "common/os/memory_limit.hpp"

#include <filesystem>
#include <fstream>

#include <sys/resource.h>
#include <sys/sysinfo.h>

namespace spindrift::os {

MemoryLimit memory_limit() {
    struct sysinfo machine{};
    sysinfo(&machine);
    MemoryLimit least{std::uint64_t{machine.totalram + machine.totalswap} * machine.mem_unit,
                      "this machine's memory"};
    const auto lower_to = [&](std::uint64_t bytes, std::string_view source) {
        least = bytes < least.bytes ? MemoryLimit{bytes, source} : least;
    };
    for (const auto resource : {RLIMIT_DATA, RLIMIT_AS}) {
        rlimit limit{};
        getrlimit(resource, &limit);
        lower_to(limit.rlim_cur, "the process's limit (ulimit)");
    }
    // Containers and Slurm set theirs on a control group above the process's own.
    std::ifstream groups{"/proc/self/cgroup"};
    for (std::string line; std::getline(groups, line);) {
        if (!line.starts_with("0::/")) {
            continue;
        }
        std::filesystem::path folder = "/sys/fs";
        for (const auto& name : "cgroup" / std::filesystem::path{line.substr(4)}) {
            folder /= name;
            if (std::uint64_t bytes = 0; std::ifstream{folder / "memory.max"} >> bytes) {
                lower_to(bytes + std::uint64_t{machine.totalswap} * machine.mem_unit,
                         "the control group's limit");
            }
        }
    }
    return least;
}

std::uint64_t peak_memory() {
    std::ifstream status{"/proc/self/status"};
    for (std::string word; status >> word && word != "VmHWM:";) {
    }
    std::uint64_t kibibytes = 0;
    status >> kibibytes;
    return kibibytes * 1024;
}

}  // namespace spindrift::os
