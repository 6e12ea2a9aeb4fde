// The switch engine as its driver sees it: one shard for each lcore.
#pragma once

#include <memory>

#include "common/core/engine.hpp"
#include "common/core/packet_pool.hpp"
#include "common/net/neighbour_table.hpp"
#include "common/net/priority_arbiter.hpp"
#include "switch/api/counters.hpp"
#include "switch/api/settings.hpp"

namespace spindrift {
class PacketTrace;
}

namespace spindrift::switching {

/// What a shard has to know about its driver.
struct DriverLimits {
    /// See `Shaper`.
    Duration shaper_slack;
    /// The most packets that this shard may hold, so that its queues cannot empty the driver's pool.
    /// Lossless traffic is paused to stay below it, and is never dropped for it: see `BufferPlan`.
    std::uint32_t max_packets = UINT32_MAX;
    /// Beyond those, for the segments of multicast copies that share a payload. With none, all are whole.
    std::uint32_t spare_packets = 0;
};

/// One port at one moment, for a time series.
struct PortProbe {
    std::uint64_t tx_bytes = 0;      ///< So far.
    std::uint64_t queued_bytes = 0;  ///< In all of its egress queues.
    Duration paused;                 ///< By its peer so far, summed over the priorities.
    // So far.
    std::uint64_t tx_packets = 0;
    std::uint64_t rx_bytes = 0;
    std::uint64_t rx_packets = 0;
};

/// What one shard has learnt.
struct Tables {
    struct Group {
        wire::IpAddress address{};
        bool is_declared = false;
        /// Those below this switch, with their QPNs.
        std::vector<std::pair<wire::IpAddress, std::uint32_t>> members;
        std::vector<PortId> links;
        std::uint64_t unacknowledged_packets = 0;
    };

    /// Each with its port, or with a number beyond the ports if that is not known.
    std::vector<std::pair<KnownNeighbour, PortId>> neighbours;
    std::vector<Group> groups;
};

/// A shard serves the ports whose settings name it: the driver calls `receive`, `transmit` and `set_link` for
/// those only. Shards share no memory. What shard A transmits on `link_to(B)`, the driver gives to shard B
/// as received on `link_to(A)`: in order, with its note, and without loss.
///
/// The pool must outlive the shard, which releases every packet that it still holds.
class Shard : public Engine {
public:
    /// Replaces the routes, though not the subnets of the switch's own addresses. Call it on every shard.
    /// Throws `std::invalid_argument` for a route that cannot be, and keeps the old ones.
    virtual void set_routes(Time now, std::span<const Route> routes) = 0;

    /// Takes `ecn` and `pfc.alpha` from settings that are otherwise those it was made with.
    virtual void set_thresholds(const Settings& settings) = 0;

    virtual Tables tables(Time now) = 0;

    /// Null ends it.
    virtual void set_trace(PacketTrace* trace) = 0;

    /// The packets that wait in its queues, or for a neighbour.
    virtual std::size_t held_packets() const = 0;

    /// Time paused is counted up to the last `now` that the shard was given.
    virtual Snapshot snapshot() const = 0;

    /// For a port of this shard.
    virtual PortProbe probe(Time now, PortId port) const = 0;
    virtual PriorityProbe probe_priorities(Time now, PortId port) const = 0;

protected:
    using Engine::Engine;
};

/// Keeps no reference to `settings`. Throws `std::invalid_argument` if they contradict each other.
std::unique_ptr<Shard> make_shard(const Settings& settings, ShardId shard, PacketPool& pool,
                                  const DriverLimits& limits = {});

}  // namespace spindrift::switching
