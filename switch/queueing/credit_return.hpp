// What one shard owes the others for their lossless frames that have left by its ports.
#pragma once

#include "common/core/ring_queue.hpp"
#include "switch/buffer/shared_buffer.hpp"
#include "switch/queueing/context.hpp"

namespace spindrift::switching {

/// A packet of `Note::Kind::credit` is an array of these.
struct Credit {
    std::uint64_t bytes;
    std::uint32_t packets;
    PortId ingress;
    Priority priority;
};

/// Credit adds up by account until the link is next served, so its messages are few and none is ever lost.
class CreditReturn {
public:
    explicit CreditReturn(const Context& context)

        : port_count_(context.ports.size()),
          owed_(context.shard_count > 1 ? context.shard_count * port_count_ : 0),
          creditors_(context.shard_count) {}

    void owe(ShardId shard, PortId ingress, Priority priority, Occupancy left) {
        Occupancy& owed = owed_[shard * port_count_ + ingress][priority];
        if (owed.packets == 0) {
            creditors_[shard].push_back({ingress, priority});
        }
        owed += left;
    }

    bool owes(ShardId shard) const { return !creditors_[shard].empty(); }

    /// Some of what is owed to the shard. Null if the pool is empty.
    Packet take(ShardId shard, PacketPool& pool) {
        RingQueue<Creditor>& creditors = creditors_[shard];
        const std::size_t count =
            std::min<std::size_t>(creditors.size(), PacketPool::small_capacity / sizeof(Credit));
        const Packet packet = pool.allocate(static_cast<std::uint32_t>(count * sizeof(Credit)));
        if (!packet) {
            return packet;
        }
        for (std::size_t index = 0; index < count; ++index) {
            const auto [ingress, priority] = creditors.pop_front();
            Occupancy& owed = owed_[shard * port_count_ + ingress][priority];
            wire::store(packet.data() + index * sizeof(Credit),
                        Credit{owed.bytes, static_cast<std::uint32_t>(owed.packets), ingress, priority});
            owed = {};
        }
        packet.set_note(Note{no_port, no_port, control_priority, Note::Kind::credit});
        return packet;
    }

private:
    struct Creditor {
        PortId ingress;
        Priority priority;
    };

    std::size_t port_count_;
    std::vector<std::array<Occupancy, priority_count>> owed_;
    std::vector<RingQueue<Creditor>> creditors_;
};

}  // namespace spindrift::switching
