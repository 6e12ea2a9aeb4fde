#include "apps/graph/dag.hpp"

#include <queue>

namespace spindrift::apps::graph {
namespace {

/// The nodes that have nothing left to wait for.
class Frontier {
public:
    explicit Frontier(const Dag& dag) : dag_(dag), awaited_(dag.nodes.size()) {
        for (const Dag::Edge& edge : dag.edges) {
            ++awaited_[edge.after];
        }
        for (NodeIndex node = 0; node < awaited_.size(); ++node) {
            if (awaited_[node] == 0) {
                ready_.push(node);
            }
        }
    }

    bool empty() const { return ready_.empty(); }

    NodeIndex take() {
        const NodeIndex lowest = ready_.top();
        ready_.pop();
        return lowest;
    }

    void release(NodeIndex node, bool is_on_start) {
        for (auto edge = std::ranges::lower_bound(dag_.edges, Dag::Edge{node, is_on_start, 0});
             edge != dag_.edges.end() && edge->before == node && edge->is_on_start == is_on_start; ++edge) {
            if (--awaited_[edge->after] == 0) {
                ready_.push(edge->after);
            }
        }
    }

private:
    const Dag& dag_;
    std::vector<std::uint32_t> awaited_;
    std::priority_queue<NodeIndex, std::vector<NodeIndex>, std::greater<>> ready_;
};

struct Walk {
    Rank& rank;
    const Dag& dag;
    std::span<const Group> groups;
    const Tuning& tuning;
    Time start = rank.time();
    Frontier frontier{dag};
    std::size_t unfinished = dag.nodes.size();
    std::map<std::uint32_t, Time> processors_free_at;
    Future changed;

    operator Scheduler&() const { return rank; }

    void release(NodeIndex node, bool is_on_start) {
        frontier.release(node, is_on_start);
        unfinished -= is_on_start ? 0 : 1;
        rank.complete(changed);
    }

    Future begin(const Node& node) const {
        using enum Node::Kind;
        if (node.kind == compute || node.kind == wait) {
            return rank.sleep_until((node.kind == compute ? rank.time() : start) + node.length);
        }
        if ((node.kind == send || node.kind == hand_off) && node.peer == rank.id()) {
            rank.send_to_self(*node.tag);
        } else if (node.kind == send || node.kind == hand_off) {
            const Future acknowledged = rank.send({node.peer, node.tag, node.bytes, node.unit});
            return node.kind == send ? acknowledged : Future{};
        }
        if (node.kind == receive) {
            return rank.receive(node.peer, node.tag, node.name);
        }
        if (node.kind == await_signal) {
            return rank.await_signal(*node.tag, node.name);
        }
        if (node.kind == collective) {
            return run(rank, groups[node.unit], tuning, {node.collective, node.bytes, node.name});
        }
        if (node.kind == signal) {
            rank.signal(node.peer, *node.tag);
        }
        return {};
    }
};

Future perform(Walk& walk, NodeIndex index) {
    const Node& node = walk.dag.nodes[index];
    const bool computes = node.kind == Node::Kind::compute;
    if (computes) {
        Time& free_at = walk.processors_free_at[node.unit];
        const Time turn = std::max(free_at, walk.rank.time());
        free_at = turn + node.length;
        co_await walk.rank.sleep_until(turn);
    }
    const Time begin = walk.rank.time();
    const Future work = walk.begin(node);
    walk.release(index, true);
    co_await work;
    if (node.kind != Node::Kind::wait && node.kind != Node::Kind::await_signal) {
        walk.rank.record({node.name, computes ? Activity::compute : Activity::communication, !computes, begin,
                          walk.rank.time()});
    }
    walk.release(index, false);
}

}  // namespace

std::vector<NodeIndex> Dag::sort() {
    std::ranges::sort(edges);
    std::vector<NodeIndex> order;
    for (Frontier frontier{*this}; !frontier.empty();) {
        order.push_back(frontier.take());
        frontier.release(order.back(), true);
        frontier.release(order.back(), false);
    }
    return order;
}

const Node& Dag::in_circle(std::span<const NodeIndex> order) const {
    std::vector<bool> can_run(nodes.size());
    for (const NodeIndex node : order) {
        can_run[node] = true;
    }
    std::vector<NodeIndex> awaited(nodes.size());
    for (const Edge& edge : edges) {
        awaited[edge.after] = can_run[edge.before] ? awaited[edge.after] : edge.before;
    }
    auto node = static_cast<NodeIndex>(std::find(can_run.begin(), can_run.end(), false) - can_run.begin());
    for (std::size_t step = 0; step < nodes.size(); ++step) {
        node = awaited[node];
    }
    return nodes[node];
}

Future walk(Rank& rank, const Dag& dag, std::span<const Group> groups, const Tuning& tuning) {
    Walk state{rank, dag, groups, tuning};
    while (state.unfinished > 0) {
        if (state.frontier.empty()) {
            state.changed = Future::pending();
            co_await state.changed;
        } else {
            perform(state, state.frontier.take()).let_run();
        }
    }
}

}  // namespace spindrift::apps::graph
