// NCCL's ring: in each step a member sends one share of the buffer to the next, and that is the share which
// it received in the step before.
#include "apps/graph/algorithms.hpp"

namespace spindrift::apps::graph {
namespace {

/// The ring of a channel goes through each server by NVLink. It leaves on the rail on which it enters the
/// next server, so it needs no spine, and each channel takes other rails.
std::vector<std::uint32_t> ring_order(const Channel& channel) {
    const std::uint32_t rails = channel.group.rails();
    const std::uint32_t servers = channel.group.size() / rails;
    const auto entry = [&](std::uint32_t server) {
        const bool is_odd_one_out = server + 1 == servers && servers % 2 == 1;
        return (channel.number + (is_odd_one_out ? 2 : server % 2)) % rails;
    };
    std::vector<std::uint32_t> order;
    for (std::uint32_t server = 0; server < servers; ++server) {
        for (std::uint32_t gpu = 0; gpu < rails; ++gpu) {
            order.push_back(server * rails + (entry(server) + gpu) % rails);
        }
        const auto exit =
            std::find(order.end() - rails + 1, order.end(), server * rails + entry((server + 1) % servers));
        if (exit != order.end()) {
            std::rotate(exit, exit + 1, order.end());
        }
    }
    return order;
}

struct Place {
    std::uint32_t index;
    std::uint32_t previous;
    std::uint32_t next;
};

Place place_of(const Channel& channel) {
    const std::vector<std::uint32_t> order = ring_order(channel);
    const auto index = static_cast<std::uint32_t>(std::ranges::find(order, channel.own) - order.begin());
    return {index, order[(index + order.size() - 1) % order.size()], order[(index + 1) % order.size()]};
}

/// Of one message, so that what waits to be sent does not grow with the buffer.
constexpr std::uint64_t most_pieces = 4096;

Future ring_round(Channel channel) {
    const std::uint32_t members = channel.group.size();
    const std::uint32_t steps = (channel.call.collective == Collective::allreduce ? 2 : 1) * (members - 1);
    const Place place = place_of(channel);
    const std::uint64_t pieces = channel.pieces(share(channel.bytes, members, 0));
    Future sent;
    for (std::uint32_t step = 0; step <= steps; ++step) {
        Message message = channel.message(
            place.next, share(channel.bytes, members, (place.index + 2 * members - step) % members));
        if (channel.tuning.qp_per_step) {
            co_await sent;
        }
        for (std::uint64_t piece = 0; piece < pieces; ++piece) {
            if (step > 0) {
                co_await channel.receive(place.previous);
            }
            if (step < steps) {
                sent = channel.rank.send_piece(message, share(message.bytes, pieces, piece));
            }
        }
    }
    co_await sent;
}

}  // namespace

/// A very large buffer goes round in parts, one after the other.
Future ring(Channel channel) {
    const std::uint64_t longest = share(channel.bytes, channel.group.size(), 0);
    const std::uint64_t rounds = channel.tuning.qp_per_step || longest == 0
                                     ? 1
                                     : (longest - 1) / channel.tuning.chunk.count / most_pieces + 1;
    Channel part = channel;
    for (std::uint64_t round = 0; round < rounds; ++round) {
        part.bytes = share(channel.bytes, rounds, round);
        co_await ring_round(part);
    }
}

Future chain(Channel channel) {
    const std::uint32_t last = channel.group.size() - 1;
    const bool goes_up = channel.call.collective == Collective::broadcast;
    const std::uint32_t place = goes_up ? channel.own : last - channel.own;
    const auto member_at = [&](std::uint32_t other) { return goes_up ? other : last - other; };
    const std::uint64_t pieces = channel.rank.pieces(channel.bytes, channel.tuning.chunk);
    Message message = channel.message(member_at(std::min(place + 1, last)), channel.bytes);
    Future sent;
    for (std::uint64_t piece = 0; piece < pieces; ++piece) {
        if (place > 0) {
            co_await channel.receive(member_at(place - 1));
        } else if (piece % most_pieces == 0) {
            co_await sent;
        }
        if (place < last) {
            sent = channel.rank.send_piece(message, share(message.bytes, pieces, piece));
        }
    }
    co_await sent;
}

}  // namespace spindrift::apps::graph
