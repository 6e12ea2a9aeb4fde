#include "apps/topology/topology.hpp"

#include <algorithm>

namespace spindrift::apps {

std::optional<NodeId> Topology::find_host(std::uint64_t number) const {
    const auto found = std::ranges::lower_bound(host_numbers, number);
    if (found == host_numbers.end() || *found != number) {
        return std::nullopt;
    }
    return static_cast<NodeId>(found - host_numbers.begin());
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
