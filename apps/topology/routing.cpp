#include "apps/topology/routing.hpp"

#include <algorithm>
#include <limits>
#include <map>

namespace spindrift::apps {
namespace {

constexpr std::uint16_t unreached = std::numeric_limits<std::uint16_t>::max();
static_assert(Topology::max_switches < unreached);

}  // namespace

Routing::Routing(const Topology& topology, std::span<const LinkId> down)
    : first_switch_(topology.host_count()),
      neighbours_(topology.switch_count()),
      family_ends_(topology.leaf_count) {
    std::vector<bool> is_down(topology.links.size());
    for (const LinkId id : down) {
        is_down[id] = true;
    }
    const auto index_of = [&](NodeId node) { return static_cast<std::uint16_t>(node - first_switch_); };
    // Links are in the order of their ports at either end.
    for (LinkId id = 0; id < topology.links.size(); ++id) {
        if (const Link& link = topology.links[id]; !is_down[id] && !topology.is_host(link.a.node)) {
            neighbours_[index_of(link.a.node)].push_back({index_of(link.b.node), link.a.port});
            neighbours_[index_of(link.b.node)].push_back({index_of(link.a.node), link.b.port});
        }
    }

    std::map<std::vector<std::uint16_t>, std::uint16_t> known;
    for (std::uint32_t leaf = 0; leaf < topology.leaf_count; ++leaf) {
        std::vector<std::uint16_t> peers(neighbours_[leaf].size());
        std::ranges::transform(neighbours_[leaf], peers.begin(), &Neighbour::switch_index);
        const auto [family, is_new] = known.emplace(std::move(peers), known.size());
        families_.push_back(family->second);
        if (is_new) {
            search_from(static_cast<std::uint16_t>(leaf));
        }
    }
    for (std::size_t end = families_.size(); end > 0; --end) {
        const bool goes_on = end < families_.size() && families_[end] == families_[end - 1];
        family_ends_[end - 1] = goes_on ? family_ends_[end] : static_cast<std::uint16_t>(end);
    }
}

void Routing::search_from(std::uint16_t leaf) {
    hops_.resize(hops_.size() + neighbours_.size(), unreached);
    const std::span hops = std::span{hops_}.last(neighbours_.size());
    hops[leaf] = 0;
    std::vector queue{leaf};
    for (std::size_t i = 0; i < queue.size() && queue.size() < neighbours_.size(); ++i) {
        const std::uint16_t at = queue[i];
        for (const Neighbour& next : neighbours_[at]) {
            if (hops[next.switch_index] == unreached) {
                hops[next.switch_index] = static_cast<std::uint16_t>(hops[at] + 1);
                queue.push_back(next.switch_index);
            }
        }
    }
    // As far as it is from the rest of its family.
    hops[leaf] = 2;
}

std::span<const std::uint16_t> Routing::hops_to(NodeId leaf) const {
    return std::span{hops_}.subspan(families_[leaf - first_switch_] * neighbours_.size(), neighbours_.size());
}

std::vector<PortId> Routing::ports(NodeId from, NodeId leaf) const {
    const std::span<const std::uint16_t> hops = hops_to(leaf);
    const std::uint16_t distance = from == leaf ? 0 : hops[from - first_switch_];
    std::span<const Neighbour> choices = neighbours_[from - first_switch_];
    if (distance == 1) {
        choices = std::ranges::equal_range(choices, leaf - first_switch_, {}, &Neighbour::switch_index);
    }
    std::vector<PortId> nearer;
    for (const Neighbour& next : choices) {
        if (distance == 1 || hops[next.switch_index] < distance) {
            nearer.push_back(next.port);
        }
    }
    return nearer;
}

NodeId Routing::end_of_alike(NodeId from, NodeId leaf) const {
    if (from == leaf || hops_to(leaf)[from - first_switch_] == 1) {
        return leaf + 1;
    }
    const NodeId end = first_switch_ + family_ends_[leaf - first_switch_];
    return from > leaf ? std::min(from, end) : end;
}

}  // namespace spindrift::apps
