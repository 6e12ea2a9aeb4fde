// The keys of `[workload.NAME]` that mean the same to a daemon and to a scenario.
#pragma once

#include <filesystem>

#include "rnic_emu/workload/settings.hpp"

namespace spindrift::apps {

inline constexpr std::size_t max_workloads = 4096;

struct WorkloadKeys {
    std::string name;
    Duration start;
    std::optional<std::string> traffic_class;
    bool verify = true;
};

struct FlowFileKeys {
    static constexpr std::string_view kind = "flows";

    std::filesystem::path file;
};

struct PoissonKeys {
    static constexpr std::string_view kind = "poisson";

    std::filesystem::path cdf;
    double host_load = 0.5;
    Duration warmup;
    Duration duration = milliseconds(1);
};

void describe(config::Section& section, WorkloadKeys& workload);
void describe(config::Section& section, FlowFileKeys& flows);
void describe(config::Section& section, PoissonKeys& poisson);

/// A stream's keys but `to` and `verify`.
void describe_messages(config::Section& section, rnic::workload::StreamSettings& stream);

}  // namespace spindrift::apps
