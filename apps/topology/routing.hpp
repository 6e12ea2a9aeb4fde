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

    /// `leaf` and the leaves after it, up to but excluding this node, all have the same `ports`.
    NodeId end_of_alike(NodeId from, NodeId leaf) const;

private:
    struct Neighbour {
        std::uint16_t switch_index;
        PortId port;
    };

    void search_from(std::uint16_t leaf);
    std::span<const std::uint16_t> hops_to(NodeId leaf) const;

    NodeId first_switch_;
    /// For each switch, over its working links to other switches.
    std::vector<std::vector<Neighbour>> neighbours_;
    /// By leaf. Leaves with the same neighbours, such as those of a pod, are equally far from every other
    /// switch. So they are one family, and share a search.
    std::vector<std::uint16_t> families_;
    /// By leaf: the next one of another family.
    std::vector<std::uint16_t> family_ends_;
    /// A row for each family, and a column for each switch.
    std::vector<std::uint16_t> hops_;
};

}  // namespace spindrift::apps
