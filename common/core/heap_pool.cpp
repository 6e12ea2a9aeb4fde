#include "common/core/heap_pool.hpp"

#include <algorithm>
#include <utility>

#include <sanitizer/asan_interface.h>

namespace spindrift {

HeapPool::HeapPool(std::uint32_t capacity) : PacketPool(std::max(capacity, small_capacity)) {}

HeapPool::~HeapPool() {
    flush();
}

std::int64_t HeapPool::in_use() {
    flush();
    return out_;
}

void HeapPool::even_out_with(HeapPool& other) {
    constexpr std::ptrdiff_t least = 256;
    for (std::size_t size = 0; size < free_.size(); ++size) {
        std::vector<Packet>& own = free_[size];
        std::vector<Packet>& theirs = other.free_[size];
        if (const std::ptrdiff_t gift = (std::ssize(own) - std::ssize(theirs)) / 2;
            gift >= least && std::ssize(theirs) < gift) {
            theirs.insert(theirs.begin(), own.begin(), own.begin() + gift);
            own.erase(own.begin(), own.begin() + gift);
        }
    }
}

std::size_t HeapPool::take(Size size, std::span<Packet> room) {
    std::vector<Packet>& free = free_[static_cast<std::size_t>(size)];
    if (free.size() < room.size()) {
        grow(size);
    }
    const std::size_t count = std::clamp<std::int64_t>(limit_ - out_, 0, std::ssize(room));
    std::copy_n(free.end() - static_cast<std::ptrdiff_t>(count), count, room.begin());
    free.resize(free.size() - count);
    for (const Packet packet : room.first(count)) {
        prefetch(packet);
        packet.mbuf()->data_off = headroom;
        packet.mbuf()->ol_flags = 0;
        ASAN_UNPOISON_MEMORY_REGION(packet.mbuf()->buf_addr, packet.mbuf()->buf_len);
    }
    out_ += static_cast<std::int64_t>(count);
    return count;
}

/// Here `refcnt` counts the holders beyond the first.
inline void HeapPool::recycle(Packet packet) {
    if (packet.mbuf()->refcnt > 0) [[unlikely]] {
        --packet.mbuf()->refcnt;
        return;
    }
    const Size size = packet.mbuf()->buf_len == headroom + small_capacity ? Size::small : Size::full;
    ASAN_POISON_MEMORY_REGION(packet.mbuf()->buf_addr, packet.mbuf()->buf_len);
    free_[static_cast<std::size_t>(size)].push_back(packet);
    --out_;
}

void HeapPool::give_back(std::span<Packet> packets) {
    for (const Packet packet : packets) {
        if (packet.is_chain()) [[unlikely]] {
            take_apart(packet);
        }
        recycle(packet);
    }
}

void HeapPool::attach(Packet handle, Packet original) {
    handle.mbuf()->buf_addr = original.mbuf()->buf_addr;
    ++original.mbuf()->refcnt;
}

void HeapPool::take_apart(Packet chain) {
    rte_mbuf* handle = std::exchange(chain.mbuf()->next, nullptr);
    chain.mbuf()->nb_segs = 1;
    recycle(Packet{std::exchange(handle->next, nullptr)});
    recycle(Packet{static_cast<rte_mbuf*>(std::exchange(handle->buf_addr, handle + 1)) - 1});
    recycle(Packet{handle});
}

void HeapPool::grow(Size size) {
    constexpr std::size_t packets_per_slab = 64;
    const std::size_t buffer_length = headroom + (size == Size::small ? small_capacity : capacity());
    const std::size_t lines = (sizeof(rte_mbuf) + buffer_length + sizeof(Line) - 1) / sizeof(Line);
    Line* slab = slabs_.emplace_back(std::make_unique_for_overwrite<Line[]>(lines * packets_per_slab)).get();
    for (std::size_t i = 0; i < packets_per_slab; ++i) {
        auto* mbuf = new (slab + i * lines) rte_mbuf{};
        mbuf->buf_addr = mbuf + 1;
        mbuf->buf_len = static_cast<std::uint16_t>(buffer_length);
        mbuf->nb_segs = 1;
        free_[static_cast<std::size_t>(size)].emplace_back(mbuf);
    }
}

}  // namespace spindrift
