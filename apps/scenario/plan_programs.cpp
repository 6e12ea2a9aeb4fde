// What a fabric needs for verbs programs.
#include <set>

#include <fmt/core.h>

#include "apps/scenario/plan.hpp"

namespace spindrift::apps {

std::vector<NodeId> FabricPlan::program_hosts() const {
    std::set<NodeId> hosts;
    for (const auto& job : workloads_.programs) {
        for (const workload::ProgramJob::Copy& copy : job->copies) {
            hosts.insert(copy.host);
        }
    }
    return {hosts.begin(), hosts.end()};
}

void FabricPlan::check_programs(const config::Document& document) const {
    if (workloads_.programs.empty()) {
        return;
    }
    if (scenario_.payload == Payloads::elided) {
        document.error({"payload"}, "a program needs its data to arrive, so payloads cannot be elided");
    }
    if (const std::size_t count = program_hosts().size(); count > workload::ProgramJob::max_hosts) {
        document.error({"workload"}, fmt::format("programs would run on {} hosts; the most is {}", count,
                                                 workload::ProgramJob::max_hosts));
    }
}

/// Every host's link, and a breadth-first tree over each group of connected switches.
void FabricPlan::choose_flood_tree() {
    is_in_flood_tree_.resize(topology_.links.size());
    std::vector<bool> is_reached(topology_.node_count());
    for (NodeId root = topology_.node_count(); root-- > topology_.host_count();) {
        std::vector<NodeId> queue(is_reached[root] ? 0 : 1, root);
        is_reached[root] = true;
        for (std::size_t next = 0; next < queue.size(); ++next) {
            for (const LinkId link : topology_.nodes[queue[next]].links) {
                if (const NodeId peer = topology_.links[link].peer_of(queue[next]).node; !is_reached[peer]) {
                    is_in_flood_tree_[link] = is_reached[peer] = true;
                    queue.push_back(peer);
                }
            }
        }
    }
}

}  // namespace spindrift::apps
