// What the settings come to: the buffer's size, each port's headroom, and its marking thresholds.
#pragma once

#include "switch/api/settings.hpp"
#include "switch/buffer/shared_buffer.hpp"

namespace spindrift::switching {

inline constexpr Bytes max_buffer = mebibytes(1U << 20);

/// The priorities that PFC protects: none if it is off.
PrioritySet protected_priorities(const Settings& settings);

/// Those of RoCEv2 that it does not protect, if trimming is on.
PrioritySet trimmed_priorities(const Settings& settings);

/// The rate that the port's pause quanta are counted at.
Rate pause_rate(const PortSettings& port);

/// The part of all ports that a shard serves. A lane counts as its part of a port.
double share_of_ports(const Settings& settings, ShardId shard);

/// What one lossless priority of a port can still receive after the decision to pause it.
struct Headroom {
    /// On the link. This part is reserved in the buffer.
    Bytes link;
    /// With the driver's rings. They are no part of the switch that is modelled, so they come on top.
    Occupancy total;
};

/// Divides the buffer into shared space and headroom. It takes one pass over the ports.
class BufferPlan {
public:
    /// Keeps a reference to the settings.
    explicit BufferPlan(const Settings& settings);

    /// `switch.buffer`, or its default.
    Bytes size() const { return size_; }
    Bytes shared() const { return {size_.count - reserved_}; }

    /// Less than the port needs if the buffer cannot be lossless.
    Headroom headroom(const PortSettings& port) const;

    /// A shard's part of the shared space, if it may hold `max_packets` with its headroom.
    Occupancy share_of(ShardId shard, std::uint32_t max_packets) const;

    /// What a driver should let all shards hold together: the headroom, and the shared space in packets of
    /// the default path MTU. Smaller packets are paused sooner.
    std::uint32_t packets_wanted() const;

    /// Why the buffer cannot be lossless, if so. It reads well after "switch.buffer: ".
    std::optional<std::string> warning() const;

private:
    std::uint64_t headroom_packets(const PortSettings& port) const;

    const Settings& settings_;
    std::uint64_t lossless_count_;
    std::uint64_t needed_ = 0;
    std::uint64_t reserved_ = 0;
    Bytes size_;
};

struct EcnThresholds {
    Bytes kmin;
    Bytes kmax;
};

/// Empty if a port of this line rate does not mark.
std::optional<EcnThresholds> ecn_thresholds(const EcnSettings& ecn, std::optional<Rate> rate);

/// The most that a queue holds before it trims, at a port of this line rate.
Bytes trim_depth(const TrimSettings& trim, std::optional<Rate> rate);

}  // namespace spindrift::switching
