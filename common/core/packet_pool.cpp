#include "common/core/packet_pool.hpp"

#include "common/core/corruption.hpp"

namespace spindrift {

Packet PacketPool::copy(Packet original) {
    const auto bytes = original.stored();
    const Packet packet = allocate(static_cast<std::uint32_t>(bytes.size()));
    if (packet) {
        std::memcpy(packet.data(), bytes.data(), bytes.size());
        packet.set_elided_length(static_cast<std::uint32_t>(bytes.size()), original.length());
        packet.mbuf()->ol_flags |= original.mbuf()->ol_flags & corrupt_mark;
    }
    return packet;
}

void PacketPool::flush() {
    empty(released_);
    for (Batch& fresh : fresh_) {
        empty(fresh);
    }
}

bool PacketPool::restock(Size size, Batch& fresh) {
    // What was just released is still in the cache, and may be all that is left.
    empty(released_);
    fresh.count = take(size, fresh.packets);
    return fresh.count > 0;
}

void PacketPool::empty(Batch& batch) {
    if (batch.count > 0) {
        give_back(std::span{batch.packets}.first(batch.count));
        batch.count = 0;
    }
}

}  // namespace spindrift
