// The collectives whose members exchange whole messages.
#include <bit>
#include <deque>

#include "apps/graph/algorithms.hpp"

namespace spindrift::apps::graph {
namespace {

constexpr std::uint32_t handover_phase = 1;

/// What a member has of the buffer once it has been halved this often.
std::uint64_t halved(std::uint64_t bytes, std::uint32_t member, std::uint32_t times) {
    for (std::uint32_t step = 0; step < times; ++step) {
        bytes = share(bytes, 2, member >> step & 1);
    }
    return bytes;
}

/// Data for another server leaves by the NIC on its receiver's rail, as with NCCL's PXN.
std::uint32_t last_sender(const Group& group, std::uint32_t from, std::uint32_t to) {
    const std::uint32_t rails = group.rails();
    return from / rails == to / rails ? from : from / rails * rails + to % rails;
}

/// Sends on what another GPU of the server hands over, which does so in this order.
Future relay(Channel channel, std::uint32_t from) {
    const std::uint32_t members = channel.group.size();
    std::vector<Future> sent;
    for (std::uint32_t distance = 1; distance < members; ++distance) {
        const std::uint32_t to = (from + distance) % members;
        if (last_sender(channel.group, from, to) == channel.own) {
            co_await channel.receive(from, handover_phase);
            sent.push_back(channel.rank.send(channel.message(to, share(channel.bytes, members, to))));
        }
    }
    for (const Future& each : sent) {
        co_await each;
    }
}

Future receive_from_all(Channel channel) {
    const std::uint32_t members = channel.group.size();
    for (std::uint32_t distance = 1; distance < members; ++distance) {
        co_await channel.receive(
            last_sender(channel.group, (channel.own + members - distance) % members, channel.own));
    }
}

}  // namespace

/// In step k the members that differ in bit k exchange half of what they have left. An Allgather does that
/// backward, and an Allreduce both.
Future halving_doubling(Channel channel) {
    const auto steps = static_cast<std::uint32_t>(std::countr_zero(channel.group.size()));
    const std::uint32_t end = channel.call.collective == Collective::reduce_scatter ? steps : 2 * steps;
    std::vector<Future> sent;
    for (std::uint32_t turn = channel.call.collective == Collective::allgather ? steps : 0; turn < end;
         ++turn) {
        const std::uint32_t step = turn < steps ? turn : 2 * steps - 1 - turn;
        const std::uint32_t partner = channel.own ^ 1U << step;
        const std::uint64_t bytes = halved(channel.bytes, turn < steps ? partner : channel.own, step + 1);
        sent.push_back(channel.rank.send(channel.message(partner, bytes)));
        co_await channel.receive(partner);
    }
    for (const Future& each : sent) {
        co_await each;
    }
}

Future alltoall(Channel channel) {
    const std::uint32_t members = channel.group.size();
    const std::uint32_t rails = channel.group.rails();
    std::vector<Future> others(1, receive_from_all(channel));
    for (std::uint32_t gpu = 1; gpu < rails; ++gpu) {
        others.push_back(relay(channel, channel.own / rails * rails + (channel.own + gpu) % rails));
    }
    std::deque<Future> sent;
    // Each begins with its neighbour, so that they do not all begin with the same host.
    for (std::uint32_t distance = 1; distance < members; ++distance) {
        if (channel.tuning.window > 0 && sent.size() == channel.tuning.window) {
            co_await sent.front();
            sent.pop_front();
        }
        const std::uint32_t to = (channel.own + distance) % members;
        const std::uint32_t via = last_sender(channel.group, channel.own, to);
        const std::uint64_t bytes = share(channel.bytes, members, to);
        Message message =
            via == channel.own ? channel.message(to, bytes) : channel.message(via, bytes, handover_phase);
        message.is_handed_over = via != channel.own;
        sent.push_back(channel.rank.send(message));
    }
    others.insert(others.end(), sent.begin(), sent.end());
    for (const Future& each : others) {
        co_await each;
    }
}

Future star(Channel channel) {
    const std::uint32_t members = channel.group.size();
    const bool sends = (channel.own == 0) == (channel.call.collective == Collective::scatter);
    std::vector<Future> all;
    for (std::uint32_t other = channel.own == 0 ? 1 : 0; other < (channel.own == 0 ? members : 1); ++other) {
        const std::uint64_t bytes = share(channel.bytes, members, std::max(other, channel.own));
        all.push_back(sends ? channel.rank.send(channel.message(other, bytes)) : channel.receive(other));
    }
    for (const Future& each : all) {
        co_await each;
    }
}

}  // namespace spindrift::apps::graph
