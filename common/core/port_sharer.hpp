// What an engine tells its driver when one port is served by several, each on an lcore of its own.
#pragma once

#include "common/core/engine.hpp"

namespace spindrift {

/// An engine's place among those that serve a port.
using LaneId = std::uint8_t;
inline constexpr std::size_t max_lanes = 16;
/// Each gets a copy.
inline constexpr LaneId every_lane = 0xff;

/// What a lane has to send. The link goes to the highest rank, and within it by weight.
struct Claim {
    /// 0 if there is nothing.
    std::uint32_t weight = 0;
    std::uint16_t rank = 0;
    /// Its next frames are this many pauses or ACKs, which wait for no other lane.
    std::uint16_t urgent_frames = 0;

    bool operator==(const Claim&) const = default;
};

/// An engine that sends a pause frame puts it first in its burst. The driver merges those of all lanes.
class PortSharer {
public:
    virtual ~PortSharer() = default;

    /// `lanes` comes filled with its own. It changes those of the frames that another lane must get.
    /// `is_spread` says that the device has chosen this lane, as it will for the rest of each flow.
    virtual void steer(PortId port, std::span<const Packet> burst, bool is_spread,
                       std::span<LaneId> lanes) = 0;

    /// On a shaped port it is called before each `transmit`, and in its place while it is another lane's
    /// turn.
    virtual Claim claim(Time now, PortId port) = 0;

    /// The other lanes' claims of the highest rank, summed. They are right within a quarter.
    virtual void set_rivals(Time /*now*/, PortId /*port*/, Claim /*rivals*/) {}

    /// Fills the front of `room` with frames that it has sent to its own port. They are then steered.
    virtual std::size_t turn_back(std::span<Packet> /*room*/) { return 0; }
};

}  // namespace spindrift
