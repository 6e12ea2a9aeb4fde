// One channel of a collective at one member. Each file of this name has the algorithm.
#pragma once

#include "apps/graph/collectives.hpp"

namespace spindrift::apps::graph {

/// Members go by their places in the group.
struct Channel {
    Rank& rank;
    const Group& group;
    const Tuning& tuning;
    Call call;
    std::uint32_t own;
    std::uint32_t number;
    /// Its share of the buffer.
    std::uint64_t bytes;

    /// Messages between two members that need not keep their order have different phases, from 0 to 3.
    Tag tag(std::uint32_t phase) const { return group.first_tag + number * 4 + phase; }

    Message message(std::uint32_t to, std::uint64_t length, std::uint32_t phase = 0) const {
        const bool has_own_qp = tuning.qp_per_step || tuning.window > 0;
        // Each group has its own QPs, as a communicator has, so that none waits behind another's messages.
        return {group.members[to], tag(phase), length, has_own_qp ? Message::own_lane : tag(0)};
    }

    Future receive(std::uint32_t from, std::uint32_t phase = 0) const {
        return rank.receive(group.members[from], tag(phase), call.what);
    }

    /// NVLink has no delay worth hiding.
    std::uint64_t pieces(std::uint64_t length) const {
        return tuning.qp_per_step || group.per_server == group.size() ? 1 : rank.pieces(length, tuning.chunk);
    }

    operator Scheduler&() const { return rank; }
};

Future ring(Channel channel);
/// A broadcast from the first member, or a reduce to it, along the ring.
Future chain(Channel channel);
Future double_tree(Channel channel);
Future halving_doubling(Channel channel);
Future alltoall(Channel channel);
/// A gather at the first member, or a scatter from it.
Future star(Channel channel);

}  // namespace spindrift::apps::graph
