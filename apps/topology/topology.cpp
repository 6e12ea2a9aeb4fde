#include "apps/topology/topology.hpp"

#include <algorithm>

namespace spindrift::apps {

std::optional<NodeId> Topology::find_host(std::uint64_t number) const {
    const auto end = host_numbers.begin() + machine_count();
    const auto found = std::lower_bound(host_numbers.begin(), end, number);
    if (found == end || *found != number) {
        return std::nullopt;
    }
    return static_cast<NodeId>(found - host_numbers.begin());
}

std::optional<NodeId> Topology::twin_of(NodeId host) const {
    const auto found = std::ranges::lower_bound(twin_owners, host);
    if (found == twin_owners.end() || *found != host) {
        return std::nullopt;
    }
    return machine_count() + static_cast<NodeId>(found - twin_owners.begin());
}

NodeId Topology::add_tier(std::string_view name, std::uint64_t count) {
    const NodeId first = node_count();
    for (std::uint64_t index = 0; index < count; ++index) {
        nodes.push_back({std::string{name} + std::to_string(index)});
    }
    return first;
}

void Topology::connect(std::vector<Link> unconnected) {
    links = std::move(unconnected);
    for (Link& link : links) {
        if (link.a.node > link.b.node) {
            std::swap(link.a, link.b);
        }
    }
    const auto ends = [](const Link& link) { return std::pair{link.a.node, link.b.node}; };
    std::ranges::stable_sort(links, {}, ends);
    for (LinkId id = 0; id < links.size(); ++id) {
        Link& link = links[id];
        link.index = id > 0 && ends(links[id - 1]) == ends(link) ? links[id - 1].index + 1 : 0;
        for (LinkEnd* end : {&link.a, &link.b}) {
            end->port = static_cast<PortId>(nodes[end->node].links.size());
            nodes[end->node].links.push_back(id);
        }
    }
}

}  // namespace spindrift::apps
