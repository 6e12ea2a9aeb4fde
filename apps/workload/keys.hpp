// `[workload.NAME]`, in a scenario or in a daemon's file.
#pragma once

#include <any>

#include "common/config/section.hpp"

namespace spindrift::apps {

inline constexpr std::size_t max_workloads = 4096;

struct WorkloadKeys {
    std::string name;
    Duration start;
    std::vector<std::string> after;
    std::optional<std::string> traffic_class;
    bool verify = true;
    std::optional<std::string> tenant;
    std::int64_t weight = 1;
    bool is_latency_sensitive = false;
    std::string kind;
    /// The keys of its kind.
    std::any own;
};

/// Read with `root.tables("workload", list, help, max_workloads)`.
void describe(config::Section& section, WorkloadKeys& workload);

/// Its peers are addresses, where a scenario's are host numbers.
struct DaemonWorkload : WorkloadKeys {
    std::optional<std::string> port;
};

void describe(config::Section& section, DaemonWorkload& workload);

}  // namespace spindrift::apps
