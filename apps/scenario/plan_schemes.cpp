// Tells the schemes in use about the fabric, so that they can choose their defaults.
#include <fmt/core.h>

#include "apps/host/transport_keys.hpp"
#include "apps/scenario/plan.hpp"
#include "apps/topology/ideal_time.hpp"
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

/// One scheme in use, with all the traffic that has it.
class FabricPlan::SchemeView final : public scheme::Scenario {
public:
    SchemeView(FabricPlan& plan, config::Document& document, const scheme::Entry& entry,
               std::string_view engine, std::string_view key)
        : plan_(plan), document_(document), entry_(entry), engine_(engine), key_(key) {}

    bool is_of(const scheme::Entry& entry) const { return &entry == &entry_; }
    void add(const rnic::Profile& profile) { profiles_.push_back(profile); }

    void fit() {
        if (entry_.fit != nullptr) {
            apps::Scenario& keys = plan_.scenario_;
            entry_.fit(engine_ == "switch" ? keys.switches.schemes : keys.rnic.schemes, *this);
        }
    }

    /// What the scheme has asked for, on top of what the scenario gives.
    const std::optional<switching::EcnSettings>& marking() const { return marking_; }

    Facts facts() const override {
        const apps::Scenario& keys = plan_.scenario_;
        const auto is_marked = [&](const rnic::Profile& profile) {
            const auto own = profile.traffic_class != nullptr
                                 ? keys.class_options[profile.traffic_class - keys.classes.data()].ecn
                                 : std::nullopt;
            return own.value_or(keys.switches.ecn).enabled;
        };
        const auto is_sprayed = [&](const rnic::Profile& profile) {
            return profile.sprays() || plan_.balancer_of(profile).sprays;
        };
        return {plan_.fastest_host(),
                keys.rnic.round_trip.value_or(rnic::Settings::software_round_trip),
                keys.rnic.ack_timeout,
                keys.switches.pfc.enabled,
                std::ranges::all_of(profiles_, is_marked),
                keys.like.has_value(),
                std::ranges::any_of(profiles_, is_sprayed),
                std::ranges::any_of(profiles_, &rnic::Profile::is_trimmed),
                keys.rnic.path_mtu};
    }

    void mark(Bytes kmin, Bytes kmax, double pmax) override {
        switching::EcnSettings& ecn = marking_.emplace(plan_.scenario_.switches.ecn);
        if (!ecn.kmin && !ecn.kmax) {
            ecn.kmin = kmin;
            ecn.kmax = kmax;
            ecn.at_rate = plan_.fastest_host();
        }
        ecn.pmax = document_.is_set({"switch", "ecn", "pmax"}) ? ecn.pmax : pmax;
    }

    void refuse(std::string_view reason) override {
        const std::string message = fmt::format(R"("{}" {})", entry_.name, reason);
        if (engine_ == "switch") {
            document_.error({engine_, key_}, message);
        }
        refuse_choice(profiles_.front(), key_, message, document_);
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
        if (document_.is_set({engine_, entry_.name})) {
            document_.warning({engine_, entry_.name}, fmt::format("has no effect {}", reason));
        }
    }

private:
    FabricPlan& plan_;
    config::Document& document_;
    const scheme::Entry& entry_;
    std::string_view engine_;
    std::string_view key_;
    std::vector<rnic::Profile> profiles_;
    std::optional<switching::EcnSettings> marking_;
};

void FabricPlan::fit_schemes(config::Document& document) {
    const std::vector<rnic::Profile> profiles = scenario_.rnic.profiles(scenario_.classes);
    std::deque<SchemeView> views;
    const auto view_of = [&](const scheme::Entry& entry, std::string_view engine,
                             std::string_view key) -> auto& {
        const auto found =
            std::ranges::find_if(views, [&](const SchemeView& view) { return view.is_of(entry); });
        return found != views.end() ? *found : views.emplace_back(*this, document, entry, engine, key);
    };
    bool moves_flows = false;
    for (const rnic::Profile& profile : profiles) {
        moves_flows |= balancer_of(profile).moves_flows;
        view_of(balancer_of(profile), "switch", "load_balancer").add(profile);
        view_of(*profile.recovery, "rnic", "recovery").add(profile);
        view_of(*profile.control, "rnic", "congestion_control").add(profile);
        view_of(*profile.entropy, "rnic", "entropy").add(profile);
        view_of(rnic::scheduler::kinds()[scenario_.rnic.scheduler], "rnic", "scheduler").add(profile);
    }
    if (moves_flows) {
        tiers_ = find_tiers(topology_);
    }
    std::ranges::for_each(views, &SchemeView::fit);
    if (moves_flows) {
        describe_fabric_to_switches(document);
    }
    if (scenario_.switches.trim.enabled) {
        size_trimming(views.front().facts());
    }

    const switching::EcnSettings given = scenario_.switches.ecn;
    const auto marking_of = [&](const rnic::Profile& profile) {
        return view_of(*profile.control, "rnic", "congestion_control").marking().value_or(given);
    };
    scenario_.switches.ecn = marking_of(profiles[0]);
    for (std::size_t index = 0; index < scenario_.classes.size(); ++index) {
        std::optional<switching::EcnSettings>& own = scenario_.class_options[index].ecn;
        if (!own && marking_of(profiles[index + 1]) != scenario_.switches.ecn) {
            own = marking_of(profiles[index + 1]);
        }
    }
}

}  // namespace spindrift::apps
