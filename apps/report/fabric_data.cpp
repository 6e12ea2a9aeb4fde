#include "apps/report/fabric_data.hpp"

#include <nlohmann/json.hpp>

#include "apps/report/names.hpp"

namespace spindrift::apps::report {
namespace {

constexpr std::size_t max_tiers = 4;
constexpr std::size_t max_groups_per_tier = 32;
constexpr std::size_t max_busiest = 8;
constexpr std::size_t max_loads_per_hop = 101;

/// The nodes by their distance from the nearest host. Neighbours in a wide tier form groups.
class Tiers {
public:
    explicit Tiers(const Topology& topology)
        : tier_of_(topology.node_count(), max_tiers - 1), position_(topology.node_count()) {
        std::fill_n(tier_of_.begin(), topology.host_count(), 0);
        for (std::size_t tier = 1; tier + 1 < max_tiers; ++tier) {
            for (const Link& link : topology.links) {
                std::size_t& a = tier_of_[link.a.node];
                std::size_t& b = tier_of_[link.b.node];
                a = std::min(a, b + 1);
                b = std::min(b, a + 1);
            }
        }
        for (NodeId node = 0; node < topology.node_count(); ++node) {
            position_[node] = members_[tier_of_[node]].size();
            members_[tier_of_[node]].push_back(node);
        }
    }

    std::size_t tier_of(NodeId node) const { return tier_of_[node]; }
    std::size_t group_of(NodeId node) const { return position_[node] / group_size(tier_of_[node]); }

    Json data(const Topology& topology) const {
        Json tiers = Json::array();
        for (std::size_t tier = 0; tier < max_tiers; ++tier) {
            const std::vector<NodeId>& nodes = members_[tier];
            Json groups = Json::array();
            for (std::size_t first = 0; first < nodes.size(); first += group_size(tier)) {
                const std::size_t last = std::min(first + group_size(tier), nodes.size()) - 1;
                groups.push_back(
                    Json::array({topology.nodes[nodes[first]].name, topology.nodes[nodes[last]].name}));
            }
            tiers.push_back(
                {{"nodes", nodes.size()}, {"group_size", group_size(tier)}, {"groups", std::move(groups)}});
        }
        return tiers;
    }

private:
    std::size_t group_size(std::size_t tier) const {
        return std::max<std::size_t>((members_[tier].size() + max_groups_per_tier - 1) / max_groups_per_tier,
                                     1);
    }

    std::vector<std::size_t> tier_of_;
    std::vector<std::size_t> position_;
    std::array<std::vector<NodeId>, max_tiers> members_;
};

using Direction = LinkLoads::Direction;

/// Each is the tier and group of both ends, the number of links, and the load of the busiest direction.
Json bundles_data(const Tiers& tiers, std::span<const Direction> directions) {
    struct Bundle {
        std::size_t directions = 0;
        double load = 0;
    };
    std::map<std::array<std::size_t, 4>, Bundle> bundles;
    for (const Direction& direction : directions) {
        const auto [a, b] = std::minmax(direction.from, direction.to);
        Bundle& bundle = bundles[{tiers.tier_of(a), tiers.group_of(a), tiers.tier_of(b), tiers.group_of(b)}];
        ++bundle.directions;
        bundle.load = std::max(bundle.load, direction.load);
    }
    Json data = Json::array();
    for (const auto& [ends, bundle] : bundles) {
        data.push_back({ends[0], ends[1], ends[2], ends[3], bundle.directions / 2, rounded(bundle.load)});
    }
    return data;
}

/// All that is sent from one tier to another.
struct Hop {
    /// The busiest first.
    std::vector<const Direction*> directions;
    /// Indexes into a sample's ports.
    std::vector<std::size_t> ports;
};

class HopWriter {
public:
    HopWriter(const FabricPlan& plan, std::span<const CableEnd> ports,
              std::span<const Series::Sample* const> samples)
        : plan_(plan), ports_(ports), samples_(samples) {}

    const Names& names() const { return names_; }

    Json data(const Hop& hop) {
        Json data{{"links", hop.directions.size()}};
        for (const char* key :
             {"loads", "load_ports", "queue_bytes", "queue_ports", "paused", "paused_ports"}) {
            data[key] = Json::array();
        }
        for (const std::size_t index : spread_indexes(hop.directions.size(), max_loads_per_hop)) {
            const Direction& direction = *hop.directions[index];
            data["loads"].push_back(rounded(direction.load));
            data["load_ports"].push_back(
                names_.number_of(port_label(plan_, {direction.from, direction.port})));
        }
        for (std::size_t i = 1; i < samples_.size(); ++i) {
            add_interval(hop, *samples_[i - 1], *samples_[i], data);
        }
        return data;
    }

private:
    /// The most of some figure, and the index of the port that has it.
    template <typename T>
    struct Peak {
        T value{};
        std::optional<std::size_t> port;

        void raise(T candidate, std::size_t at) { *this = candidate > value ? Peak{candidate, at} : *this; }
    };

    void add_interval(const Hop& hop, const Series::Sample& before, const Series::Sample& after, Json& data) {
        Peak<std::uint64_t> queue;
        Peak<Duration> longest_pause;
        double paused = 0;
        for (const std::size_t port : hop.ports) {
            for (const Series::Sample& sample : std::span{&before + 1, &after + 1}) {
                queue.raise(sample.ports[port].queued_bytes, port);
            }
            const Duration pause = after.ports[port].paused - before.ports[port].paused;
            longest_pause.raise(pause, port);
            paused += pause.seconds();
        }
        data["queue_bytes"].push_back(queue.value);
        data["queue_ports"].push_back(name_of(queue.port));
        data["paused"].push_back(rounded(paused / (after.time - before.time).seconds()));
        data["paused_ports"].push_back(name_of(longest_pause.port));
    }

    std::size_t name_of(std::optional<std::size_t> port) {
        return names_.number_of(port ? port_label(plan_, ports_[*port]) : "");
    }

    const FabricPlan& plan_;
    std::span<const CableEnd> ports_;
    std::span<const Series::Sample* const> samples_;
    Names names_;
};

}  // namespace

Json fabric_data(const FabricPlan& plan, const LinkLoads& loads, std::span<const CableEnd> ports,
                 std::span<const Series::Sample* const> samples) {
    const Topology& topology = plan.topology();
    const Tiers tiers{topology};
    const std::vector<Direction>& directions = loads.directions;

    std::map<std::pair<std::size_t, std::size_t>, Hop> hops;
    for (const Direction& direction : directions) {
        hops[{tiers.tier_of(direction.from), tiers.tier_of(direction.to)}].directions.push_back(&direction);
    }
    for (std::size_t index = 0; index < ports.size(); ++index) {
        const auto [node, port] = ports[index];
        const NodeId peer = topology.link_at(node, port).peer_of(node).node;
        hops[{tiers.tier_of(node), tiers.tier_of(peer)}].ports.push_back(index);
    }
    HopWriter writer{plan, ports, samples};
    Json hops_data = Json::array();
    for (const auto& [ends, hop] : hops) {
        Json data = writer.data(hop);
        data["from"] = ends.first;
        data["to"] = ends.second;
        hops_data.push_back(std::move(data));
    }

    Json busiest = Json::array();
    for (const Direction& direction : std::span{directions}.first(std::min(directions.size(), max_busiest))) {
        busiest.push_back({port_label(plan, {direction.from, direction.port}), rounded(direction.load)});
    }
    return {{"load_span_us", {(loads.begin - Time{}).microseconds(), (loads.end - Time{}).microseconds()}},
            {"tiers", tiers.data(topology)},
            {"bundles", bundles_data(tiers, directions)},
            {"hops", std::move(hops_data)},
            {"port_names", writer.names().all()},
            {"busiest", std::move(busiest)}};
}

}  // namespace spindrift::apps::report
