// The egress stage: eight queues for each port and for each link to another shard, served by strict priority.
#pragma once

#include "common/core/ring_queue.hpp"
#include "common/core/shaper.hpp"
#include "switch/buffer/shared_buffer.hpp"
#include "switch/context.hpp"
#include "switch/shard.hpp"
#include "switch/shard_message.hpp"

namespace spindrift::switching {

class Egress {
public:
    Egress(const Settings& settings, const DriverLimits& limits, Context& context, Shard& engine);
    Egress(const Egress&) = delete;
    Egress& operator=(const Egress&) = delete;
    ~Egress();

    /// Takes a finished frame for `note.egress`, which may be another shard's.
    void send(Packet packet, Note note) {
        const Port& port = context_.ports[note.egress()];
        if (!port.is_up) [[unlikely]] {
            context_.drop(packet, &Drops::link_down);
            return;
        }
        enqueue(port.outlet, packet, note);
    }

    /// `outlet` is a port of this shard that is up, or a link.
    [[gnu::always_inline]] void enqueue(PortId outlet, Packet packet, Note note) {
        Queue& queue = queues_[outlet][note.priority()];
        const std::uint32_t length = packet.length();
        if (!buffer_.admit(length, [&] { return backlog(outlet, queue); })) [[unlikely]] {
            refuse(queue, packet);
            return;
        }
        const bool was_empty = queue.packets.empty();
        queue.packets.push_back(packet);
        queue.counters.queued_bytes += length;
        packet.set_note(note);
        if (was_empty) {
            outlets_[outlet].occupied |= 1U << note.priority();
            engine_.wake(outlet);
        }
    }

    /// Messages overtake the link's frames, so a station is known before the frame that revealed it arrives.
    void tell(ShardId shard, const ShardMessage& message);
    void tell_others(const ShardMessage& message);

    std::size_t transmit(Time now, PortId outlet, std::span<Packet> room);
    Time next_departure(PortId outlet) const;

    /// Drops what waits for a port that has gone down.
    void purge(PortId outlet);
    void set_rate(PortId port, std::optional<Rate> rate);

    SharedBuffer& buffer() { return buffer_; }
    const SharedBuffer& buffer() const { return buffer_; }
    std::array<QueueCounters, priority_count> counters(PortId port) const;

private:
    static constexpr std::uint32_t max_waiting_messages = 4096;

    /// One cache line.
    struct alignas(64) Queue {
        RingQueue<Packet> packets;
        QueueCounters counters;  ///< `peak_bytes` is as of the last departure.
    };

    struct Outlet {
        std::uint32_t occupied = 0;  ///< A bit for each queue that holds a packet.
        bool is_shaped = false;
        Shaper shaper;
        RingQueue<ShardMessage> messages;
    };

    /// Moves the front of the queue into all of `room`, or as much as the shaper allows.
    static Occupancy take(Queue& queue, std::span<Packet> room);
    static Occupancy take_shaped(Time now, Shaper& shaper, Queue& queue, std::span<Packet> room);

    [[gnu::pure]] Backlog backlog(PortId outlet, const Queue& queue) const;
    [[gnu::cold]] void refuse(Queue& queue, Packet packet);
    [[gnu::noinline]] std::size_t transmit_messages(Outlet& link, std::span<Packet> room);
    void discharge(Queue& queue, Occupancy leaving);

    Context& context_;
    Shard& engine_;
    SharedBuffer buffer_;
    std::vector<Outlet> outlets_;
    std::vector<std::array<Queue, priority_count>> queues_;
};

}  // namespace spindrift::switching
