// What spindrift-rnic shows: progress while it runs, and a table like perftest's at the end.
#pragma once

#include <set>

#include "apps/results/summary.hpp"

namespace spindrift::apps {

class RnicProgress {
public:
    /// A line for each workload under way, and one for the peers' traffic, with the rates since the last
    /// call.
    std::vector<std::string> lines(Time now, const workload::HostSettings& settings,
                                   const workload::HostSnapshot& snapshot);

    /// The errors that no earlier call returned.
    std::vector<std::string> new_errors(const workload::HostSnapshot& snapshot);

private:
    Time last_time_;
    workload::HostSnapshot last_;
    std::set<std::string> known_errors_;
};

std::vector<WorkloadReport> workload_reports(const workload::HostSettings& settings,
                                             const workload::HostSnapshot& snapshot);

std::string rnic_report(const workload::HostSettings& settings, const Tenancy& tenancy,
                        const NodeResult& result);

}  // namespace spindrift::apps
