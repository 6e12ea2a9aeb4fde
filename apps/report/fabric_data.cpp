#include "apps/report/fabric_data.hpp"

#include <nlohmann/json.hpp>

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
    /// The highest first.
    std::vector<double> loads;
    /// Indexes into a sample's ports.
    std::vector<std::size_t> ports;

    Json data(std::span<const Series::Sample* const> samples) const {
        std::vector<double> some_loads;
        for (const std::size_t index : spread_indexes(loads.size(), max_loads_per_hop)) {
            some_loads.push_back(rounded(loads[index]));
        }
        std::vector<std::uint64_t> deepest(std::max<std::size_t>(samples.size(), 1) - 1);
        std::vector<double> paused(deepest.size());
        for (std::size_t i = 0; i < deepest.size(); ++i) {
            const Series::Sample& before = *samples[i];
            const Series::Sample& after = *samples[i + 1];
            for (const std::size_t port : ports) {
                for (const Series::Sample& sample : std::span{&before + 1, &after + 1}) {
                    deepest[i] = std::max(deepest[i], sample.ports[port].queued_bytes);
                }
                paused[i] += (after.ports[port].paused - before.ports[port].paused).seconds();
            }
            paused[i] = rounded(paused[i] / (after.time - before.time).seconds());
        }
        return {{"links", loads.size()}, {"loads", some_loads}, {"queue_bytes", deepest}, {"paused", paused}};
    }
};

}  // namespace

Json fabric_data(const Topology& topology, const LinkLoads& loads, std::span<const CableEnd> ports,
                 std::span<const Series::Sample* const> samples) {
    const Tiers tiers{topology};
    const std::vector<Direction>& directions = loads.directions;

    std::map<std::pair<std::size_t, std::size_t>, Hop> hops;
    for (const Direction& direction : directions) {
        hops[{tiers.tier_of(direction.from), tiers.tier_of(direction.to)}].loads.push_back(direction.load);
    }
    for (std::size_t index = 0; index < ports.size(); ++index) {
        const auto [node, port] = ports[index];
        const NodeId peer = topology.link_at(node, port).peer_of(node).node;
        hops[{tiers.tier_of(node), tiers.tier_of(peer)}].ports.push_back(index);
    }
    Json hops_data = Json::array();
    for (const auto& [ends, hop] : hops) {
        Json data = hop.data(samples);
        data["from"] = ends.first;
        data["to"] = ends.second;
        hops_data.push_back(std::move(data));
    }

    Json busiest = Json::array();
    for (const Direction& direction : std::span{directions}.first(std::min(directions.size(), max_busiest))) {
        busiest.push_back({topology.nodes[direction.from].name, topology.nodes[direction.to].name,
                           rounded(direction.load)});
    }
    return {{"load_span_us", {(loads.begin - Time{}).microseconds(), (loads.end - Time{}).microseconds()}},
            {"tiers", tiers.data(topology)},
            {"bundles", bundles_data(tiers, directions)},
            {"hops", std::move(hops_data)},
            {"busiest", std::move(busiest)}};
}

}  // namespace spindrift::apps::report
