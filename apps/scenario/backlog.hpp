// How long a scenario's traffic can queue, worked out before it runs.
#pragma once

#include "apps/topology/topology.hpp"
#include "apps/workload/plan.hpp"

namespace spindrift::apps {

struct BacklogLimits {
    /// The least that each link can have, by `LinkId`.
    std::vector<Rate> rates;
    std::uint32_t path_mtu = 0;
    /// The most that one host has in the fabric for another.
    Bytes of_one_pair;
    /// The most that the fabric holds.
    Bytes of_all;
};

/// The time that the busiest link needs for all that can be waiting for it at once. Arrivals that are drawn
/// during the run are not counted.
Duration longest_backlog(const Topology& topology, const WorkloadPlan& workloads,
                         const BacklogLimits& limits);

}  // namespace spindrift::apps
