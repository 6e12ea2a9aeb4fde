// The chain of WRITEs that decided when a job ended: each was posted because of the one before.
#pragma once

#include "apps/explain/completions.hpp"

namespace spindrift::apps::explain {

struct ChainLink {
    Message message;
    /// When it let a rank go on: its arrival, or its completion.
    Time end;
    bool is_over_nvlink = false;
};

/// In their order. What lies between two is computing. The job has kept its journals, and has ended well.
std::vector<ChainLink> critical_path(const WorkloadReport& job, const Topology& topology);

}  // namespace spindrift::apps::explain
