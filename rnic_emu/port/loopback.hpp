// The frames from one of an RNIC's QPs to another, which never leave it.
#pragma once

#include "common/core/packet_pool.hpp"
#include "common/core/ring_queue.hpp"

namespace spindrift::rnic {

class Loopback {
public:
    Loopback(const wire::MacAddress& mac, PacketPool& pool) : mac_(mac), pool_(pool) {}
    Loopback(const Loopback&) = delete;
    Loopback& operator=(const Loopback&) = delete;

    ~Loopback() {
        while (!frames_.empty()) {
            pool_.release(frames_.pop_front());
        }
    }

    bool empty() const { return frames_.empty(); }

    /// Keeps the frames for its own MAC and a copy of those for a group, moves the others to the front, and
    /// says how many those are.
    std::size_t hold_back(std::span<Packet> burst) {
        std::size_t leaving = 0;
        for (const Packet packet : burst) {
            if (wire::view_as<wire::EthernetHeader>(packet.data()).destination == mac_) {
                frames_.push_back(packet);
            } else {
                if (const Packet copy = is_for_group(packet) ? pool_.copy(packet) : Packet{}) {
                    frames_.push_back(copy);
                }
                burst[leaving++] = packet;
            }
        }
        return leaving;
    }

    /// Fills the front of `room`.
    std::span<Packet> take(std::span<Packet> room) {
        const std::span burst = room.first(std::min<std::size_t>(frames_.size(), room.size()));
        std::ranges::generate(burst, [&] { return frames_.pop_front(); });
        return burst;
    }

private:
    static bool is_for_group(Packet packet) {
        wire::Frame frame;
        return wire::view_as<wire::EthernetHeader>(packet.data()).destination.is_group() &&
               packet.parse(frame) == wire::ParseError::none && frame.is_roce;
    }

    wire::MacAddress mac_;
    PacketPool& pool_;
    RingQueue<Packet> frames_;
};

}  // namespace spindrift::rnic
