// A packet pool that needs no EAL and grows with the packets in flight, for the virtual clock and tests.
#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "common/core/packet_pool.hpp"

namespace spindrift {

class HeapPool final : public PacketPool {
public:
    /// Room in front of a frame, for a VLAN tag or a load balancer's.
    static constexpr std::uint16_t headroom = 64;

    explicit HeapPool(std::uint32_t capacity = 9216);
    ~HeapPool() override;

    /// Allocation fails while this many packets are out.
    void set_limit(std::size_t packets) {
        limit_ = static_cast<std::int64_t>(std::min<std::size_t>(packets, no_limit));
    }

    /// The packets that were allocated here, less those that were released here.
    std::int64_t in_use();

    /// Where traffic goes one way, one pool gets the packets that another has to grow for. This gives some
    /// back. Both must then be flushed before either is destroyed.
    void even_out_with(HeapPool& other);

    /// A packet's mbuf and its headers, which lie at a known distance from it. Neither is read.
    static std::array<const std::byte*, 2> lines_of(Packet packet) {
        return {reinterpret_cast<const std::byte*>(packet.mbuf()),
                reinterpret_cast<const std::byte*>(packet.mbuf() + 1) + headroom};
    }
    static void prefetch(Packet packet) {
        for (const std::byte* line : lines_of(packet)) {
            __builtin_prefetch(line, 1);
        }
    }

private:
    /// `out_` drifts either way without end where packets pass from one pool to another.
    static constexpr std::int64_t no_limit = INT64_MAX / 2;

    struct alignas(RTE_CACHE_LINE_SIZE) Line {
        std::array<std::byte, RTE_CACHE_LINE_SIZE> bytes;
    };

    std::size_t take(Size size, std::span<Packet> room) override;
    void give_back(std::span<Packet> packets) override;
    void attach(Packet handle, Packet original) override;
    void take_apart(Packet chain);
    void recycle(Packet packet);
    void grow(Size size);

    std::vector<std::unique_ptr<Line[]>> slabs_;
    std::array<std::vector<Packet>, 2> free_;
    std::int64_t out_ = 0;
    std::int64_t limit_ = no_limit;
};

}  // namespace spindrift
