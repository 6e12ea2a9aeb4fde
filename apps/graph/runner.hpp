// One rank of a job on its host. A message is a WRITE whose immediate is its tag, on a QP that is connected
// before the start and lasts to the end.
#pragma once

#include "apps/graph/rehearsal.hpp"

namespace spindrift::apps::graph {

struct JobPlan {
    JobPlan(Job planned, std::uint32_t gpus, bool verifies)
        : job(std::move(planned)), gpus_per_server(gpus), verify(verifies) {}

    Job job;
    std::uint32_t gpus_per_server;
    bool verify;
    // By rank.
    std::vector<std::vector<LaneUse>> lanes;
    std::vector<wire::IpAddress> addresses;
    std::vector<std::uint32_t> numbers;
};

std::unique_ptr<workload::Workload> make_runner(const workload::Workload::Context& context,
                                                std::shared_ptr<const JobPlan> plan, RankId rank);

}  // namespace spindrift::apps::graph
