// A rank's program as a file gives it: nodes, and which waits for which.
#pragma once

#include "apps/graph/collectives.hpp"

namespace spindrift::apps::graph {

using NodeIndex = std::uint32_t;

struct Node {
    enum class Kind : std::uint8_t {
        nothing,
        compute,   ///< On a processor that does one at a time.
        wait,      ///< Until `length` after the start.
        send,      ///< It ends when it is acknowledged.
        hand_off,  ///< A send that ends at once.
        receive,
        signal,
        await_signal,
        collective,
    };

    Kind kind = Kind::nothing;
    Collective collective = Collective::allreduce;
    std::string name;
    RankId peer = 0;
    std::optional<Tag> tag;
    /// A processor, a lane or a group.
    std::uint32_t unit = 0;
    std::uint64_t bytes = 0;
    Duration length;
};

class Dag {
public:
    struct Edge {
        NodeIndex before;
        /// `after` waits only for it to begin.
        bool is_on_start;
        NodeIndex after;

        auto operator<=>(const Edge&) const = default;
    };

    NodeIndex add(Node node) {
        nodes.push_back(std::move(node));
        return static_cast<NodeIndex>(nodes.size() - 1);
    }
    void require(NodeIndex after, NodeIndex before, bool is_on_start = false) {
        edges.push_back({before, is_on_start, after});
    }

    /// After the last change. Gives an order in which the nodes can run, the lowest first wherever there is a
    /// choice. It lacks those that wait for themselves, or for such a node.
    std::vector<NodeIndex> sort();
    /// Given an order that lacks some: a node that waits for itself.
    const Node& in_circle(std::span<const NodeIndex> order) const;

    std::vector<Node> nodes;
    std::vector<Edge> edges;
};

/// Runs each node as soon as it may.
Future walk(Rank& rank, const Dag& dag, std::span<const Group> groups, const Tuning& tuning);

}  // namespace spindrift::apps::graph
