// What spindrift-rnic shows: progress while it runs, and a table like perftest's at the end.
#pragma once

#include <set>

#include "apps/daemon/summary.hpp"

namespace spindrift::apps {

class RnicProgress {
public:
    /// A line for each workload under way, and one for the peers' traffic, with the rates since the last
    /// call.
    std::vector<std::string> lines(Time now, const rnic::HostSettings& settings,
                                   const rnic::HostSnapshot& snapshot);

    /// The errors that no earlier call returned.
    std::vector<std::string> new_errors(const rnic::HostSnapshot& snapshot);

private:
    Time last_time_;
    rnic::HostSnapshot last_;
    std::set<std::string> known_errors_;
};

std::vector<WorkloadReport> workload_reports(const rnic::HostSettings& settings,
                                             const rnic::HostSnapshot& snapshot);

std::string rnic_report(const rnic::HostSettings& settings, const Tenancy& tenancy, const NodeResult& result);

}  // namespace spindrift::apps
