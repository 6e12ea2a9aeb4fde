// Tells the schemes in use about the fabric, so that they can choose their defaults.
#include <fmt/core.h>

#include "apps/scenario/plan.hpp"
#include "apps/topology/ideal_time.hpp"
#include "common/scheme/scenario.hpp"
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
    return static_cast<std::uint32_t>(most);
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

void FabricPlan::describe_fabric_to_switches(config::Document& document) {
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

class FabricPlan::SchemeView final : public scheme::Scenario {
public:
    SchemeView(FabricPlan& plan, config::Document& document, std::string_view engine, std::string_view name,
               bool is_sprayed)
        : plan_(plan), document_(document), engine_(engine), name_(name), is_sprayed_(is_sprayed) {}

    Facts facts() const override {
        const apps::Scenario& keys = plan_.scenario_;
        return {plan_.fastest_host(),
                keys.rnic.round_trip.value_or(rnic::Settings::software_round_trip),
                keys.rnic.ack_timeout,
                keys.switches.pfc.enabled,
                keys.switches.ecn.enabled,
                keys.like.has_value(),
                is_sprayed_};
    }

    std::uint32_t count_paths() const override { return apps::count_paths(plan_.topology_); }

    /// In an incast every buffer on the way drains through one link. A lost tail must be given up before the
    /// sender times out.
    Duration longest_queueing() const override {
        constexpr std::uint64_t buffers = 16;
        const Rate slowest = plan_.slowest_rate();
        const switching::Settings leaf = plan_.switch_settings(plan_.topology_.leaf(0));
        const std::uint64_t bytes =
            std::min(switching::BufferPlan{leaf}.size().count * buffers, slowest.bytes_in(seconds(30)).count);
        const std::int64_t wait = std::min(slowest.time_for(bytes).nanoseconds(),
                                           plan_.scenario_.rnic.ack_timeout.nanoseconds() * 3 / 4);
        return std::max(nanoseconds(wait),
                        plan_.clock_ == Clock::live ? milliseconds(10) : microseconds(200));
    }

    bool has_planes() const override {
        return apps::has_planes(plan_.topology_, find_tiers(plan_.topology_));
    }

    void keep_to_leaves(std::string_view reason) override {
        document_.warning({"topology"}, reason);
        std::ranges::fill(plan_.tiers_, 0);
    }

    void no_effect(std::string_view reason) override {
        if (document_.is_set({engine_, name_})) {
            document_.warning({engine_, name_}, fmt::format("has no effect {}", reason));
        }
    }

private:
    FabricPlan& plan_;
    config::Document& document_;
    std::string_view engine_;
    std::string_view name_;
    bool is_sprayed_;
};

void FabricPlan::fit_schemes(config::Document& document) {
    struct Use {
        const scheme::Entry* entry;
        bool is_in_switch;
        bool is_sprayed;
    };
    std::vector<Use> uses;
    bool moves_flows = false;
    for (std::size_t index = 0; index <= scenario_.classes.size(); ++index) {
        const switching::BalancerKind& balancer = switching::balancers()[balancer_of(index)];
        const auto own_control =
            index < scenario_.classes.size() ? scenario_.classes[index].congestion_control : std::nullopt;
        moves_flows |= balancer.moves_flows;
        for (const scheme::Entry* entry : std::initializer_list<const scheme::Entry*>{
                 &balancer, &rnic::recovery::kinds()[recovery_of(index)],
                 &rnic::congestion::kinds()[own_control.value_or(scenario_.rnic.congestion_control)],
                 &rnic::scheduler::kinds()[scenario_.rnic.scheduler]}) {
            const auto found = std::ranges::find(uses, entry, &Use::entry);
            (found != uses.end() ? *found : uses.emplace_back(Use{entry, entry == &balancer})).is_sprayed |=
                balancer.sprays;
        }
    }
    if (moves_flows) {
        tiers_ = find_tiers(topology_);
    }
    for (const Use& use : uses) {
        SchemeView view{*this, document, use.is_in_switch ? "switch" : "rnic", use.entry->name,
                        use.is_sprayed};
        if (use.entry->fit != nullptr) {
            use.entry->fit(use.is_in_switch ? scenario_.switches.schemes : scenario_.rnic.schemes, view);
        }
    }
    if (moves_flows) {
        describe_fabric_to_switches(document);
    }
    warn_of_sprayed_go_back_n(document);
}

void FabricPlan::warn_of_sprayed_go_back_n(config::Document& document) const {
    const std::vector<TrafficClass>& classes = scenario_.classes;
    const auto& schemes = rnic::recovery::kinds().all();
    const auto selective =
        std::ranges::find_if(schemes, [](const auto& each) { return each.make != nullptr; });
    for (std::size_t index = 0; index < scenario_.workloads.size() && topology_.leaf_count > 1; ++index) {
        const WorkloadKeys& keys = scenario_.workloads[index];
        const auto found = keys.traffic_class
                               ? std::ranges::find(classes, *keys.traffic_class, &TrafficClass::name)
                               : std::ranges::find(classes, default_roce_dscp, &TrafficClass::dscp);
        const std::string& balancer = balancer_of(found - classes.begin());
        // A multicast keeps to its tree.
        if (switching::balancers()[balancer].sprays && !workloads_.profiles[index].group &&
            rnic::recovery::kinds()[recovery_of(found - classes.begin())].make == nullptr) {
            document.warning(
                {"workload", keys.name},
                fmt::format(R"("{}" sprays its packets, and its go-back-N receivers discard all that )"
                            R"(arrive out of order; set rnic.recovery = "{}")",
                            balancer, selective->name));
        }
    }
}

}  // namespace spindrift::apps
