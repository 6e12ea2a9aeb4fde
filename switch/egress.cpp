#include "switch/egress.hpp"

#include "switch/buffer/plan.hpp"

namespace spindrift::switching {
namespace {

/// The buffer is divided among the shards by their number of ports.
std::uint64_t buffer_share(const Settings& settings, ShardId shard) {
    const auto own = std::ranges::count(settings.ports, shard, &PortSettings::shard);
    return static_cast<std::uint64_t>(__uint128_t{BufferPlan{settings}.size().count} * own /
                                      std::max<std::size_t>(settings.ports.size(), 1));
}

}  // namespace

Egress::Egress(const Settings& settings, const DriverLimits& limits, Context& context, Shard& engine)
    : context_(context),
      engine_(engine),
      buffer_({buffer_share(settings, context.shard), limits.max_packets}),
      outlets_(settings.ports.size() + context.shard_count),
      queues_(outlets_.size()) {
    for (std::size_t port = 0; port < settings.ports.size(); ++port) {
        outlets_[port].is_shaped = settings.ports[port].rate.has_value();
        outlets_[port].shaper = Shaper{settings.ports[port].rate, limits.shaper_slack};
    }
}

Egress::~Egress() {
    for (std::size_t outlet = 0; outlet < outlets_.size(); ++outlet) {
        purge(static_cast<PortId>(outlet));
    }
}

void Egress::tell(ShardId shard, const ShardMessage& message) {
    RingQueue<ShardMessage>& messages = outlets_[context_.link_to(shard)].messages;
    if (messages.size() < max_waiting_messages || message.must_arrive()) {
        messages.push_back(message);
        engine_.wake(context_.link_to(shard));
    }
}

void Egress::tell_others(const ShardMessage& message) {
    for (ShardId shard = 0; shard < context_.shard_count; ++shard) {
        if (shard != context_.shard) {
            tell(shard, message);
        }
    }
}

inline Occupancy Egress::take(Queue& queue, std::span<Packet> room) {
    std::uint64_t bytes = 0;
    for (Packet& packet : room) {
        packet = queue.packets.pop_front();
        bytes += packet.length();
    }
    return {bytes, room.size()};
}

inline Occupancy Egress::take_shaped(Time now, Shaper& shaper, Queue& queue, std::span<Packet> room) {
    Occupancy taken;
    while (taken.packets < room.size() && shaper.is_free(now)) {
        const Packet packet = room[taken.packets++] = queue.packets.pop_front();
        taken.bytes += packet.length();
        shaper.send(now, packet.length());
    }
    return taken;
}

std::size_t Egress::transmit(Time now, PortId outlet, std::span<Packet> room) {
    Outlet& out = outlets_[outlet];
    std::size_t filled = out.messages.empty() ? 0 : transmit_messages(out, room);
    while (out.occupied != 0 && filled < room.size() && out.shaper.is_free(now)) {
        const auto priority = std::bit_width(out.occupied) - 1;
        Queue& queue = queues_[outlet][priority];
        const auto part =
            room.subspan(filled, std::min<std::size_t>(queue.packets.size(), room.size() - filled));
        const Occupancy taken = out.is_shaped ? take_shaped(now, out.shaper, queue, part) : take(queue, part);
        queue.counters.tx_packets += taken.packets;
        queue.counters.tx_bytes += taken.bytes;
        discharge(queue, taken);
        if (queue.packets.empty()) {
            out.occupied &= ~(1U << priority);
        }
        filled += taken.packets;
    }
    return filled;
}

std::size_t Egress::transmit_messages(Outlet& link, std::span<Packet> room) {
    std::size_t filled = 0;
    while (!link.messages.empty() && filled < room.size()) {
        const Packet packet = context_.pool.allocate(sizeof(ShardMessage));
        if (!packet) {
            break;
        }
        wire::store(packet.data(), link.messages.pop_front());
        packet.set_note(Note{no_port, no_port, control_priority, Note::Kind::message});
        room[filled++] = packet;
    }
    return filled;
}

Time Egress::next_departure(PortId outlet) const {
    const Outlet& out = outlets_[outlet];
    return out.occupied != 0 || !out.messages.empty() ? out.shaper.free_at() : Time::never();
}

void Egress::purge(PortId outlet) {
    for (Queue& queue : queues_[outlet]) {
        discharge(queue, {queue.counters.queued_bytes, queue.packets.size()});
        while (!queue.packets.empty()) {
            context_.drop(queue.packets.pop_front(), &Drops::link_down);
        }
    }
    outlets_[outlet].occupied = 0;
}

void Egress::set_rate(PortId port, std::optional<Rate> rate) {
    outlets_[port].is_shaped = rate.has_value();
    outlets_[port].shaper.set_rate(rate);
}

std::array<QueueCounters, priority_count> Egress::counters(PortId port) const {
    std::array<QueueCounters, priority_count> all;
    std::ranges::transform(queues_[port], all.begin(), [](const Queue& queue) {
        QueueCounters counters = queue.counters;
        counters.peak_bytes = std::max(counters.peak_bytes, counters.queued_bytes);
        return counters;
    });
    return all;
}

Backlog Egress::backlog(PortId outlet, const Queue& queue) const {
    Backlog ahead{{queue.counters.queued_bytes, queue.packets.size()}, {}};
    for (std::uint32_t rest = outlets_[outlet].occupied; rest != 0; rest &= rest - 1) {
        const Queue& other = queues_[outlet][std::countr_zero(rest)];
        ahead.port.bytes += other.counters.queued_bytes;
        ahead.port.packets += other.packets.size();
    }
    return ahead;
}

void Egress::refuse(Queue& queue, Packet packet) {
    ++queue.counters.buffer_full;
    context_.drop(packet, &Drops::buffer_full);
}

void Egress::discharge(Queue& queue, Occupancy leaving) {
    queue.counters.peak_bytes = std::max(queue.counters.peak_bytes, queue.counters.queued_bytes);
    queue.counters.queued_bytes -= leaving.bytes;
    buffer_.release(leaving);
}

}  // namespace spindrift::switching
