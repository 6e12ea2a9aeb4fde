#include "apps/topology/routing.hpp"

#include <limits>

namespace spindrift::apps {
namespace {

constexpr std::uint16_t unreached = std::numeric_limits<std::uint16_t>::max();
static_assert(Topology::max_switches < unreached);

}  // namespace

Routing::Routing(const Topology& topology, std::span<const LinkId> down)
    : first_switch_(topology.host_count()),
      neighbours_(topology.switch_count()),
      hops_(std::size_t{topology.leaf_count} * topology.switch_count(), unreached) {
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

    std::vector<std::uint16_t> queue;
    for (std::uint32_t leaf = 0; leaf < topology.leaf_count; ++leaf) {
        std::uint16_t* const hops = &hops_[leaf * neighbours_.size()];
        hops[leaf] = 0;
        queue.assign(1, static_cast<std::uint16_t>(leaf));
        for (std::size_t i = 0; i < queue.size() && queue.size() < neighbours_.size(); ++i) {
            const std::uint16_t at = queue[i];
            for (const Neighbour& next : neighbours_[at]) {
                if (hops[next.switch_index] == unreached) {
                    hops[next.switch_index] = static_cast<std::uint16_t>(hops[at] + 1);
                    queue.push_back(next.switch_index);
                }
            }
        }
    }
}

std::span<const std::uint16_t> Routing::hops_to(NodeId leaf) const {
    return std::span{hops_}.subspan((leaf - first_switch_) * neighbours_.size(), neighbours_.size());
}

std::vector<PortId> Routing::ports(NodeId from, NodeId leaf) const {
    const std::span<const std::uint16_t> hops = hops_to(leaf);
    std::vector<PortId> nearer;
    for (const Neighbour& next : neighbours_[from - first_switch_]) {
        if (hops[next.switch_index] < hops[from - first_switch_]) {
            nearer.push_back(next.port);
        }
    }
    return nearer;
}

}  // namespace spindrift::apps
