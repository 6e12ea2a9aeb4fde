// Where an engine gets and returns packets. The driver supplies the memory, a batch at a time.
#pragma once

#include <array>

#include "common/core/packet.hpp"

namespace spindrift {

/// Belongs to one lcore. A packet may be released to another lcore's pool than the one it came from.
class PacketPool {
public:
    /// Control frames and elided packets fit in a small buffer.
    enum class Size : std::uint8_t { small, full };
    static constexpr std::uint32_t small_capacity = 128;

    PacketPool(const PacketPool&) = delete;
    PacketPool& operator=(const PacketPool&) = delete;
    /// A derived class calls `flush` in its own destructor.
    virtual ~PacketPool() = default;

    /// The longest frame that `allocate` can serve.
    std::uint32_t capacity() const { return capacity_; }

    /// A packet of `length` undefined bytes, with room for at least `small_capacity`. Null if none is left.
    Packet allocate(std::uint32_t length) {
        const Size size = length <= small_capacity ? Size::small : Size::full;
        Batch& fresh = fresh_[static_cast<std::size_t>(size)];
        if ((fresh.count == 0 && !restock(size, fresh)) || length > capacity_) [[unlikely]] {
            return Packet{};
        }
        const Packet packet = fresh.packets[--fresh.count];
        packet.set_length(length);
        return packet;
    }

    /// The same for all of `room`. Gives the front of it that could be filled.
    std::span<Packet> allocate(std::uint32_t length, std::span<Packet> room);

    /// A copy of the frame in one segment, elided if the original is. Null if no packet is left.
    Packet copy(Packet original);

    /// A chain with its own copies of the frame's first `head` and last `tail` bytes, which are at most
    /// `small_capacity` each. It shares what lies between, so nobody may change that any more.
    Packet share(Packet original, std::uint32_t head, std::uint32_t tail);

    void release(Packet packet) {
        released_.packets[released_.count++] = packet;
        if (released_.count == released_.packets.size()) {
            empty(released_);
        }
    }

    void release(std::span<Packet> packets) { give_back(packets); }

    /// Returns the packets that wait here in batches, so that the driver can count them.
    void flush();

protected:
    explicit PacketPool(std::uint32_t capacity) : capacity_(capacity) {}

    /// Fills the front of `room` with reset packets, and says how many.
    virtual std::size_t take(Size size, std::span<Packet> room) = 0;
    virtual void give_back(std::span<Packet> packets) = 0;
    /// Makes `handle` refer to the original's buffer, which then lasts until both have been released.
    virtual void attach(Packet handle, Packet original) = 0;

private:
    struct Batch {
        std::size_t count = 0;
        std::array<Packet, 16> packets{};
    };

    bool restock(Size size, Batch& fresh);
    void empty(Batch& batch);

    std::uint32_t capacity_;
    std::array<Batch, 2> fresh_;
    Batch released_;
};

}  // namespace spindrift
