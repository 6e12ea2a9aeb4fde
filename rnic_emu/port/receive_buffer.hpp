// Where packets wait for a host that is slower than its link, or for PCIe. This is what makes an RNIC send
// pauses.
#pragma once

#include "common/net/pause.hpp"
#include "common/net/shaper.hpp"
#include "rnic_emu/port/port.hpp"

namespace spindrift::rnic {

class ReceiveBuffer {
public:
    ReceiveBuffer(const Settings& settings, const Environment& environment, PrioritySet lossless,
                  const Port& port, PauseSender& pauses, PacketPool& pool, Drops& drops);
    ReceiveBuffer(const ReceiveBuffer&) = delete;
    ReceiveBuffer& operator=(const ReceiveBuffer&) = delete;
    ~ReceiveBuffer();

    /// Keeps or drops the RC packets, and gives back the others, which the RNIC handles by itself.
    std::span<Packet> admit(std::span<Packet> burst);

    /// Fills the front of `room` with what the host takes by `now`, and says how many.
    std::size_t take(Time now, std::span<Packet> room);
    void stall(Time now, Duration span) { host_.stall(now, span); }
    Time next_departure() const { return waiting_.empty() ? Time::never() : host_.free_at(); }

private:
    const PriorityMap& priorities_;
    PauseSender& pauses_;
    PacketPool& pool_;
    Drops& drops_;
    Shaper host_;
    PrioritySet lossless_;
    std::uint64_t threshold_;
    std::uint64_t headroom_;
    std::array<std::uint64_t, priority_count> bytes_{};
    RingQueue<Packet> waiting_;
};

}  // namespace spindrift::rnic
