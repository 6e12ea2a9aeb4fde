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

/// Sends each piece to all of `to` once it has come from all of `from`.
Future forward(Channel channel, std::vector<std::uint32_t> from, std::uint32_t from_phase,
               std::vector<std::uint32_t> to, std::uint32_t to_phase) {
    // A pipeline of few pieces would spend much of its time filling.
    constexpr std::uint64_t pieces_wanted = 512;
    const Bytes chunk{
        std::min(std::max(channel.bytes / pieces_wanted, kibibytes(16).count), channel.tuning.chunk.count)};
    const std::uint64_t pieces = channel.tuning.qp_per_step ? 1 : channel.rank.pieces(channel.bytes, chunk);
    std::vector<Message> messages;
    for (const std::uint32_t member : to) {
        messages.push_back(channel.message(member, channel.bytes, to_phase));
    }
    std::vector<Future> sent(to.size());
    for (std::uint64_t piece = 0; piece < pieces; ++piece) {
        for (const std::uint32_t member : from) {
            co_await channel.receive(member, from_phase);
        }
        for (std::size_t index = 0; index < to.size(); ++index) {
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
            streams.push_back(forward(half, node.children, up, parent, up));
            streams.push_back(forward(half, parent, down, node.children, down));
        } else {
            streams.push_back(forward(half, node.children, up, node.children, down));
        }
    }
    for (const Future& stream : streams) {
        co_await stream;
    }
}

}  // namespace spindrift::apps::graph
