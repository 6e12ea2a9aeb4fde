// What a shard's queues tell other shards, and how the lanes of one port share it.
#include "common/wire/path_tag.hpp"
#include "switch/queueing/egress.hpp"
#include "switch/queueing/pair_lane.hpp"

namespace spindrift::switching {

void Egress::tell(ShardId shard, const ShardMessage& message) {
    if (messages_[shard].size() < max_waiting_messages || message.must_arrive()) {
        messages_[shard].push_back(message);
        wake_for_control(context_.link_to(shard));
    }
}

void Egress::tell_others(const ShardMessage& message) {
    for (ShardId shard = 0; shard < context_.shard_count; ++shard) {
        if (shard != context_.shard) {
            tell(shard, message);
        }
    }
}

std::size_t Egress::transmit_messages(PortId link, std::span<Packet> room) {
    const auto shard = static_cast<ShardId>(link - context_.link_to(0));
    RingQueue<ShardMessage>& messages = messages_[shard];
    std::size_t filled = 0;
    while (!messages.empty() && filled < room.size()) {
        const Packet packet = context_.pool.allocate(sizeof(ShardMessage));
        if (!packet) {
            break;
        }
        wire::store(packet.data(), messages.pop_front());
        packet.set_note(Note{no_port, no_port, control_priority, Note::Kind::message});
        room[filled++] = packet;
    }
    while (credit_.owes(shard) && filled < room.size()) {
        const Packet packet = credit_.take(shard, context_.pool);
        if (!packet) {
            break;
        }
        room[filled++] = packet;
    }
    outlets_[link].has_control = !messages.empty() || credit_.owes(shard);
    return filled;
}

void Egress::publish_depth(Time now, PortId port) {
    if (context_.ports[port].shard != context_.shard) {
        return;
    }
    const Depth depth{queued_bytes(port), flow_control_[port].paused(now)};
    Depth& published = published_[port];
    const std::uint64_t change =
        std::max(depth.bytes, published.bytes) - std::min(depth.bytes, published.bytes);
    if (change > published.bytes / 4 || depth.paused != published.paused) {
        published = depth;
        tell_others({.kind = ShardMessage::Kind::queue_depth,
                     .port = port,
                     .bytes = depth.bytes,
                     .paused = depth.paused});
    }
}

bool Egress::send_to_pair_lane(Packet packet, Note note) {
    const std::vector<ShardId>& lanes = context_.lanes[note.egress()];
    wire::Frame frame;
    if (wire::parse_past_path_tag(packet.data(), packet.length(), frame) != wire::ParseError::none ||
        !frame.is_roce) {
        return false;
    }
    const ShardId shard = lanes[pair_lane(frame, lanes.size())];
    if (shard != context_.shard) {
        const PortId link = context_.link_to(shard);
        push(link, queues_[link][note.priority()], packet, packet.length(), note);
    }
    return shard != context_.shard;
}

Claim Egress::claim(Time now, PortId port) {
    const Outlet& out = outlets_[port];
    Claim claim;
    PrioritySet ready = out.occupied;
    if (out.has_control) [[unlikely]] {
        ready &= ~flow_control_[port].paused(now);
        claim.urgent_frames = flow_control_[port].frame_due() <= now ? 1 : 0;
    }
    for (; ready != 0; ready &= ready - 1) {
        const auto priority = static_cast<Priority>(std::countr_zero(ready));
        if (const std::uint16_t own = rank(port, priority); own >= claim.rank) {
            const std::uint64_t bytes =
                queues_[port][priority].bytes + (own == claim.rank ? claim.weight : 0);
            claim.weight = static_cast<std::uint32_t>(std::min<std::uint64_t>(bytes, UINT32_MAX));
            claim.rank = own;
        }
    }
    return claim;
}

void Egress::set_rivals(Time now, PortId port, Claim rivals) {
    Outlet& out = outlets_[port];
    out.rivals = rivals;
    out.joint_peak_bytes = std::max(out.joint_peak_bytes, queued_bytes(port));
    update_kmin(port);
    if (shares_depths_ && !context_.ports[port].is_host) {
        publish_depth(now, port);
    }
}

}  // namespace spindrift::switching
