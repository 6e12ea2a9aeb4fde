#include "common/core/packet_pool.hpp"

#include <algorithm>

#include "common/core/corruption.hpp"

namespace spindrift {

std::span<Packet> PacketPool::allocate(std::uint32_t length, std::span<Packet> room) {
    const Size size = length <= small_capacity ? Size::small : Size::full;
    const std::span packets = room.first(room.empty() || length > capacity_ ? 0 : take(size, room));
    for (const Packet packet : packets) {
        packet.set_length(length);
    }
    return packets;
}

Packet PacketPool::copy(Packet original) {
    if (original.is_chain()) [[unlikely]] {
        const Packet whole = allocate(original.length());
        std::byte* next = whole ? whole.data() : nullptr;
        for (Packet segment = original; whole && segment; segment = Packet{segment.mbuf()->next}) {
            next = std::ranges::copy(segment.stored(), next).out;
        }
        return whole;
    }
    const auto bytes = original.stored();
    const Packet packet = allocate(static_cast<std::uint32_t>(bytes.size()));
    if (packet) {
        std::memcpy(packet.data(), bytes.data(), bytes.size());
        packet.set_elided_length(static_cast<std::uint32_t>(bytes.size()), original.length());
        packet.mbuf()->ol_flags |= original.mbuf()->ol_flags & corrupt_mark;
    }
    return packet;
}

Packet PacketPool::share(Packet original, std::uint32_t head, std::uint32_t tail) {
    const std::array segments{allocate(head), allocate(0), allocate(tail)};
    const auto& [first, middle, last] = segments;
    if (!first || !middle || !last) [[unlikely]] {
        for (const Packet segment : segments) {
            segment ? release(segment) : void();
        }
        return Packet{};
    }
    const std::uint32_t length = original.length();
    std::memcpy(first.data(), original.data(), head);
    std::memcpy(last.data(), original.data() + length - tail, tail);
    attach(middle, original);
    middle.mbuf()->data_off = static_cast<std::uint16_t>(original.headroom() + head);
    middle.set_length(length - head - tail);
    middle.mbuf()->next = last.mbuf();
    first.mbuf()->next = middle.mbuf();
    first.mbuf()->nb_segs = segments.size();
    first.mbuf()->pkt_len = length;
    return first;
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
