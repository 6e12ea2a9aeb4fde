// The equal-cost shortest paths from every switch to every leaf.
#pragma once

#include <span>

#include "apps/topology/topology.hpp"

namespace spindrift::apps {

/// For one set of working links: make another when that changes.
class Routing {
public:
    explicit Routing(const Topology& topology, std::span<const LinkId> down = {});

    /// The ports of the switch `from` that begin a path of the fewest hops to `leaf`; none if it is that leaf
    /// or cut off from it. They are ordered by the peer's id and then by `Link::index`, so two leaves give
    /// the same path index to the same spine.
    std::vector<PortId> ports(NodeId from, NodeId leaf) const;

private:
    struct Neighbour {
        std::uint16_t switch_index;
        PortId port;
    };

    std::span<const std::uint16_t> hops_to(NodeId leaf) const;

    NodeId first_switch_;
    /// For each switch, over its working links to other switches.
    std::vector<std::vector<Neighbour>> neighbours_;
    /// A row for each leaf, and a column for each switch.
    std::vector<std::uint16_t> hops_;
};

}  // namespace spindrift::apps
