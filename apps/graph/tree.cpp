// NCCL's double binary tree (src/graph/trees.cc). Each of two trees over the servers reduces half of the
// buffer to its root and sends it back down. A server is a leaf in at least one of them, and a chain inside.
#include <bit>

#include "apps/graph/algorithms.hpp"

namespace spindrift::apps::graph {
namespace {

struct Node {
    std::optional<std::uint32_t> parent;
    std::vector<std::uint32_t> children;
};

Node in_first_tree(std::uint32_t own, std::uint32_t count) {
    const std::uint32_t bit = own == 0 ? std::bit_ceil(count) : own & -own;
    Node node;
    if (own != 0) {
        const std::uint32_t above = (own ^ bit) | bit << 1;
        node.parent = above < count ? above : own ^ bit;
    }
    if (own != 0 && bit > 1) {
        node.children.push_back(own - bit / 2);
    }
    std::uint32_t offset = bit / 2;
    while (own + offset >= count) {
        offset /= 2;
    }
    if (offset > 0) {
        node.children.push_back(own + offset);
    }
    return node;
}

/// The second tree is the first mirrored or, with an odd count, shifted by one.
Node place_of(const Channel& channel, std::uint32_t tree) {
    const std::uint32_t gpus = channel.group.per_server;
    const std::uint32_t servers = channel.group.size() / gpus;
    const auto moved = [&](std::uint32_t server, std::uint32_t shift) {
        return servers % 2 == 0 && tree == 1 ? servers - 1 - server : (server + shift * tree) % servers;
    };
    const std::uint32_t server = channel.own / gpus;
    const std::uint32_t depth = (channel.own + gpus - channel.number % gpus) % gpus;
    const auto gpu_at = [&](std::uint32_t other, std::uint32_t below_head) {
        return other * gpus + (channel.number + below_head) % gpus;
    };
    Node node;
    if (depth > 0) {
        node.parent = gpu_at(server, depth - 1);
    } else {
        node = in_first_tree(moved(server, servers - 1), servers);
        node.parent = node.parent ? std::optional{gpu_at(moved(*node.parent, 1), 0)} : std::nullopt;
        for (std::uint32_t& child : node.children) {
            child = gpu_at(moved(child, 1), 0);
        }
    }
    if (depth + 1 < gpus) {
        node.children.push_back(gpu_at(server, depth + 1));
    }
    return node;
}

/// One direction of one tree, at one member.
struct Stream {
    std::vector<std::uint32_t> from;
    std::uint32_t from_phase;
    std::vector<std::uint32_t> to;
    std::uint32_t to_phase;
};

/// A member receives from four others at once, and each of them could fill its link. NCCL's buffers bound
/// what they have in flight. Our own rule does so more tightly: a leaf is ahead of the sums that have come
/// back by what keeps the links busy for one trip to the root and back. Each edge has a quarter of a link.
std::uint64_t window_of(const Channel& channel, Bytes piece) {
    const std::uint32_t gpus = channel.group.per_server;
    const std::uint32_t levels = std::bit_width(channel.group.size() / gpus - 1);
    const std::uint64_t on_the_wire = channel.tuning.rate.bytes_in(channel.tuning.round_trip / 2).count;
    const std::uint64_t trip = 2 * (levels * (on_the_wire + 3 * piece.count) + (gpus - 1) * piece.count);
    return levels == 0 ? UINT32_MAX : trip / 3 / channel.tuning.qps / piece.count + 1;
}

/// Sends each piece to all that it goes to once it has come from all that it comes from.
Future forward(Channel channel, Stream stream) {
    // Larger ones would take long to fill the pipeline, and come in bursts that switches mark.
    const bool is_in_one_server = channel.group.per_server == channel.group.size();
    const Bytes chunk = is_in_one_server ? channel.tuning.chunk
                                         : std::clamp(channel.tuning.rate.bytes_in(nanoseconds(650)),
                                                      kibibytes(4), channel.tuning.chunk);
    const std::uint64_t window = window_of(channel, chunk);
    const std::uint64_t pieces = channel.tuning.qp_per_step ? 1 : channel.rank.pieces(channel.bytes, chunk);
    const Tag credit = channel.tag(stream.from_phase | 1);
    std::vector<Message> messages;
    messages.reserve(stream.to.size());
    for (const std::uint32_t member : stream.to) {
        messages.push_back(channel.message(member, channel.bytes, stream.to_phase));
    }
    std::vector<Future> sent(messages.size());
    for (std::uint64_t piece = 0; piece < pieces; ++piece) {
        for (const std::uint32_t member : stream.from) {
            co_await channel.receive(member, stream.from_phase);
        }
        if (stream.from.empty() && piece >= window) {
            co_await channel.rank.receive(channel.rank.id(), credit, channel.call.what);
        } else if (stream.to.empty() && piece + window < pieces) {
            channel.rank.send_to_self(credit);
        }
        for (std::size_t index = 0; index < messages.size(); ++index) {
            sent[index] = channel.rank.send_piece(messages[index], share(channel.bytes, pieces, piece));
        }
    }
    for (const Future& each : sent) {
        co_await each;
    }
}

}  // namespace

Future double_tree(Channel channel) {
    std::vector<Future> streams;
    for (std::uint32_t tree = 0; tree < 2; ++tree) {
        const Node node = place_of(channel, tree);
        const std::uint32_t up = tree * 2;
        const std::uint32_t down = up + 1;
        Channel half = channel;
        half.bytes = share(channel.bytes, 2, tree);
        if (node.parent) {
            const std::vector<std::uint32_t> parent(1, *node.parent);
            streams.push_back(forward(half, {node.children, up, parent, up}));
            streams.push_back(forward(half, {parent, down, node.children, down}));
        } else {
            streams.push_back(forward(half, {node.children, up, node.children, down}));
        }
    }
    for (const Future& stream : streams) {
        co_await stream;
    }
}

}  // namespace spindrift::apps::graph
