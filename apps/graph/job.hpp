// A workload whose ranks each run a program.
#pragma once

#include "apps/graph/rank.hpp"
#include "apps/workload/site.hpp"

namespace spindrift::apps::graph {

struct Job {
    /// By rank, each an index among the scenario's hosts.
    std::vector<std::uint32_t> hosts;
    /// It calls a coroutine and is none itself, so what it has captured lasts while that runs.
    std::function<Future(Rank&)> program;
    /// Which message a receive takes depends on their timing, so only the run can tell whether it ends.
    bool has_wildcards = false;
    bool has_timeline = false;
};

/// Rehearses it, refuses it if it cannot end, and gives each host its rank.
void plan_job(workload::ScenarioSite& site, Job job);

/// The key `hosts`, of the kinds that number their own ranks.
struct Placement {
    std::vector<std::uint32_t> hosts;

    void describe(config::Section& section);
    /// Without a count, there is a rank on each.
    std::vector<std::uint32_t> of(const workload::ScenarioSite& site,
                                  std::optional<std::uint64_t> ranks) const;
};

/// The indexes of the hosts that `key` names by these numbers. Each is there, can send, and is named once.
std::vector<std::uint32_t> find_hosts(const workload::ScenarioSite& site, std::string_view key,
                                      std::span<const std::uint32_t> numbers);

/// When the last rank made each mark, from the workload's start. Empty unless it has succeeded.
std::vector<Duration> times_of_marks(const WorkloadReport& report);

}  // namespace spindrift::apps::graph
