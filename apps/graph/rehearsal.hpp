// Runs a job's programs before the fabric exists, with messages and compute that take no time. That shows
// whether it can end, and which QPs it needs.
#pragma once

#include "apps/graph/job.hpp"

namespace spindrift::apps::graph {

/// What a rank sends on one lane. All its messages to one peer that have a lane of their own count as one.
struct LaneUse {
    RankId peer = 0;
    std::uint32_t lane = 0;
    std::uint32_t messages = 0;
    /// Those that are handed over, and have no row.
    std::uint32_t handovers = 0;
    std::uint64_t bytes = 0;
    std::uint64_t longest = 0;
};

struct Rehearsal {
    /// By rank, in the order of their first use.
    std::vector<std::vector<LaneUse>> lanes;
    /// Who waits for whom. Empty if all have ended.
    std::string deadlock;
    bool is_too_long = false;
};

Rehearsal rehearse(const Job& job, std::uint64_t most_messages);

}  // namespace spindrift::apps::graph
