// What load balancers have to be told about a fabric, and what they cannot do with its RNICs.
#include <fmt/core.h>

#include "apps/fabric/ideal_time.hpp"
#include "apps/fabric/plan.hpp"
#include "switch/balance/gemma/settings.hpp"
#include "switch/balance/themis/settings.hpp"
#include "switch/buffer/plan.hpp"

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

/// By node: the hops to the nearest leaf.
std::vector<std::uint32_t> find_tiers(const Topology& topology) {
    std::vector<std::uint32_t> tiers(topology.node_count(), UINT32_MAX);
    std::vector<NodeId> queue;
    for (std::uint32_t index = 0; index < topology.leaf_count; ++index) {
        tiers[queue.emplace_back(topology.leaf(index))] = 0;
    }
    for (std::size_t next = 0; next < queue.size(); ++next) {
        const NodeId node = queue[next];
        for (const LinkId link : topology.nodes[node].links) {
            if (const NodeId peer = topology.links[link].peer_of(node).node;
                !topology.is_host(peer) && tiers[peer] == UINT32_MAX) {
                tiers[queue.emplace_back(peer)] = tiers[node] + 1;
            }
        }
    }
    return tiers;
}

/// In a fat-tree a core reaches a leaf through one switch only, so a flow comes down by the same one
/// whichever core it crosses. A few leaves stand for all.
bool has_planes(const Topology& topology, const std::vector<std::uint32_t>& tiers) {
    const Routing routing{topology};
    for (NodeId core = topology.host_count(); core < topology.node_count(); ++core) {
        for (std::uint32_t index = 0; tiers[core] == 2 && index < topology.leaf_count;
             index += topology.leaf_count / 8 + 1) {
            const std::vector<PortId> down = routing.ports(core, topology.leaf(index));
            const auto peer = [&](PortId port) { return topology.link_at(core, port).peer_of(core).node; };
            if (!down.empty() && peer(down.front()) != peer(down.back())) {
                return false;
            }
        }
    }
    return true;
}

/// Of a full packet and its ACK, without the hosts' own links.
Duration tor_round_trip(const Topology& topology, std::uint32_t path_mtu) {
    const IdealTime ideal{topology, {.path_mtu = path_mtu}};
    const auto host_part = [&](NodeId host) {
        const Link& link = topology.host_link(host);
        return link.delay * 2 + link.rate.time_for(path_mtu);
    };
    Duration longest = nanoseconds(1);
    for (NodeId host = 1; host < topology.host_count(); ++host) {
        longest = std::max(longest, ideal.fct(0, host, {.bytes = path_mtu}) - host_part(0) - host_part(host));
    }
    return nanoseconds(std::min(longest, seconds(1)).nanoseconds());
}

}  // namespace

bool FabricPlan::is_uplink(NodeId node, NodeId peer) const {
    return !topology_.is_host(peer) &&
           (topology_.is_leaf(node) || (!tiers_.empty() && tiers_[peer] > tiers_[node]));
}

/// In an incast every buffer on the way drains through one link. A lost tail must be given up before the
/// sender times out.
Duration FabricPlan::longest_wait_for_a_tail() const {
    constexpr std::uint64_t buffers = 16;
    const Rate slowest = slowest_rate();
    const switching::Settings leaf = switch_settings(topology_.leaf(0));
    const std::uint64_t bytes =
        std::min(switching::BufferPlan{leaf}.size().count * buffers, slowest.bytes_in(seconds(30)).count);
    const std::int64_t wait =
        std::min(slowest.time_for(bytes).nanoseconds(), scenario_.rnic.ack_timeout.nanoseconds() * 3 / 4);
    return std::max(nanoseconds(wait), clock_ == Clock::live ? milliseconds(10) : microseconds(200));
}

void FabricPlan::describe_fabric_to_switches(config::Document& document) {
    tiers_ = find_tiers(topology_);
    if (uses_balancer("gemma") && !has_planes(topology_, tiers_)) {
        document.warning({"topology"},
                         "a core reaches a leaf through several switches, so no one of them could restore a "
                         "flow's order; only the leaves will move flows");
        std::ranges::fill(tiers_, 0);
    }
    if (uses_balancer("gemma") && scenario_.switches.pfc.enabled) {
        auto& gemma = scenario_.switches.schemes.of<switching::gemma::Settings>();
        gemma.hold_timeout = gemma.hold_timeout ? *gemma.hold_timeout : longest_wait_for_a_tail();
    }
    switching::FabricSettings& fabric = scenario_.switches.fabric;
    if (!fabric.round_trip) {
        const Duration least = clock_ == Clock::live ? fabric.round_trip_or_default() : Duration{};
        fabric.round_trip = std::max(tor_round_trip(topology_, scenario_.rnic.path_mtu), least);
    }
    if (!document.is_set({"switch", "fabric", "tors"})) {
        fabric.tors = topology_.leaf_count;
    }
    const bool derives_fan_out = !document.is_set({"switch", "fabric", "fan_out"});
    for (NodeId node = topology_.host_count(); derives_fan_out && node < topology_.node_count(); ++node) {
        const auto uplinks = std::ranges::count_if(topology_.nodes[node].links, [&](LinkId link) {
            return tiers_[node] == 1 && is_uplink(node, topology_.links[link].peer_of(node).node);
        });
        fabric.fan_out = std::clamp(static_cast<std::uint32_t>(uplinks), fabric.fan_out, 4096U);
    }
}

const std::string& FabricPlan::balancer_of(std::size_t traffic_class) const {
    const bool has_own =
        traffic_class < scenario_.classes.size() && scenario_.class_options[traffic_class].load_balancer;
    return has_own ? *scenario_.class_options[traffic_class].load_balancer : scenario_.switches.load_balancer;
}

const std::string& FabricPlan::recovery_of(std::size_t traffic_class) const {
    const bool has_own =
        traffic_class < scenario_.classes.size() && scenario_.classes[traffic_class].recovery;
    return has_own ? *scenario_.classes[traffic_class].recovery : scenario_.rnic.recovery;
}

bool FabricPlan::uses_balancer(std::string_view name) const {
    for (std::size_t index = 0; index <= scenario_.classes.size(); ++index) {
        if (balancer_of(index) == name) {
            return true;
        }
    }
    return false;
}

/// Under spraying a gap stays open for as long as packets are late, and nearly every busy QP has one.
void FabricPlan::size_sprayed_pools() {
    using Fasr = rnic::recovery::Fasr;
    for (std::size_t index = 0; index <= scenario_.classes.size(); ++index) {
        if (switching::sprays(balancer_of(index)) && recovery_of(index) == Fasr::Settings::name) {
            auto& fasr = std::get<Fasr::Settings>(scenario_.rnic.recovery_schemes);
            const std::uint32_t packets = scenario_.rnic.packets_per_round_trip(fastest_host());
            constexpr std::uint32_t most = rnic::recovery::SharedPools::max_entries;
            fasr.records = fasr.records.value_or(std::clamp(std::min(packets, most) * 2, 1024U, most));
            fasr.blocks = fasr.blocks.value_or(std::clamp(std::min(packets, most) * 4, 4096U, most));
        }
    }
}

void FabricPlan::plan_balancers(config::Document& document) {
    const auto is_used = [&](std::string_view name) { return uses_balancer(name); };
    if (std::ranges::any_of(std::array{"letflow", "conga", "conweave", "gemma"}, is_used)) {
        describe_fabric_to_switches(document);
    }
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
        const std::string& recovery = recovery_of(found - classes.begin());
        const auto* broadcast = std::get_if<HostBroadcastKeys>(&workload.kind);
        const bool keeps_to_a_tree =
            broadcast != nullptr && broadcast->settings.algorithm == rnic::workload::Algorithm::multicast;
        if (switching::sprays(balancer) && !keeps_to_a_tree && recovery == "gbn" &&
            topology_.leaf_count > 1) {
            document.warning(
                {"workload", workload.name},
                fmt::format(R"("{}" sprays its packets, and its go-back-N receivers discard all that )"
                            R"(arrive out of order; set rnic.recovery = "nic-sr")",
                            balancer));
        }
    }
}

}  // namespace spindrift::apps
