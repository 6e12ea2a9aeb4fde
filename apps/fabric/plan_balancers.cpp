// What load balancers have to be told about a fabric, and what they cannot do with its RNICs.
#include <fmt/core.h>

#include "apps/fabric/plan.hpp"
#include "switch/balance/themis/settings.hpp"

namespace spindrift::apps {
namespace {

/// The most paths from the first or the last leaf to another, up to the tier where they turn down. Parallel
/// links count, and a leaf's uplinks are the least.
std::uint32_t count_paths(const Topology& topology) {
    const Routing routing{topology};
    std::size_t most = 1;
    for (const NodeId from : {topology.leaf(0), topology.leaf(topology.leaf_count - 1)}) {
        for (std::uint32_t index = 0; index < topology.leaf_count; ++index) {
            const NodeId to = topology.leaf(index);
            const std::vector<PortId> uplinks = routing.ports(from, to);
            if (uplinks.empty()) {
                continue;
            }
            const NodeId above = topology.link_at(from, uplinks.front()).peer_of(from).node;
            const std::vector<PortId> onward = routing.ports(above, to);
            const bool turns_down =
                onward.empty() || topology.link_at(above, onward.front()).peer_of(above).node == to;
            most = std::max(most, uplinks.size() * (turns_down ? 1 : onward.size()));
        }
    }
    return static_cast<std::uint32_t>(std::min<std::size_t>(most, switching::themis::Settings::max_paths));
}

}  // namespace

const std::string& FabricPlan::balancer_of(std::size_t traffic_class) const {
    const bool has_own =
        traffic_class < scenario_.classes.size() && scenario_.class_options[traffic_class].load_balancer;
    return has_own ? *scenario_.class_options[traffic_class].load_balancer : scenario_.switches.load_balancer;
}

bool FabricPlan::uses_balancer(std::string_view name) const {
    for (std::size_t index = 0; index <= scenario_.classes.size(); ++index) {
        if (balancer_of(index) == name) {
            return true;
        }
    }
    return false;
}

void FabricPlan::plan_balancers(config::Document& document) {
    if (uses_balancer("themis")) {
        auto& themis = scenario_.switches.schemes.of<switching::themis::Settings>();
        themis.paths = themis.paths ? *themis.paths : count_paths(topology_);
        themis.tail_timeout =
            themis.tail_timeout.value_or(nanoseconds(scenario_.rnic.ack_timeout.nanoseconds() / 8));
    }
    for (const ScenarioWorkload& workload : scenario_.workloads) {
        const std::vector<TrafficClass>& classes = scenario_.classes;
        const auto found = workload.traffic_class
                               ? std::ranges::find(classes, *workload.traffic_class, &TrafficClass::name)
                               : std::ranges::find(classes, default_roce_dscp, &TrafficClass::dscp);
        const std::string& balancer = balancer_of(found - classes.begin());
        const std::string& recovery =
            found != classes.end() && found->recovery ? *found->recovery : scenario_.rnic.recovery;
        if (switching::sprays(balancer) && recovery == "gbn" && topology_.leaf_count > 1) {
            document.warning(
                {"workload", workload.name},
                fmt::format(R"("{}" sprays its packets, and its go-back-N receivers discard all that )"
                            R"(arrive out of order; set rnic.recovery = "nic-sr")",
                            balancer));
        }
    }
}

}  // namespace spindrift::apps
