// What one shard tells another, so that each keeps its own copy of the tables.
#pragma once

#include "common/core/engine.hpp"
#include "common/net/control_frames.hpp"
#include "switch/queueing/control.hpp"

namespace spindrift::switching {

struct ShardMessage {
    enum class Kind : std::uint8_t {
        link_up,                ///< From the owner of `port`.
        link_down,              ///< From the owner of `port`.
        telemetry_seen,         ///< A packet with telemetry has come.
        link_speed,             ///< From the owner of `port`: it has `bytes` bits a second.
        station,                ///< `link` was heard on `port`.
        resolve,                ///< To the owner of the interface `port`: where is `address`?
        neighbour_resolved,     ///< From the owner of the interface `port`: `address` is at `link`.
        neighbour_unreachable,  ///< From the owner of the interface `port`.
        queue_depth,            ///< From the owner of `port`: `bytes` wait there, and it is `paused`.
        control,                ///< A control frame came in by `port`.
        prefix_lost,            ///< The peer of `port` cannot reach `address`, with the length `bytes`.
        prefix_regained,
        // About the multicast group at `address`, in the version `bytes`. Here `port` is a shard.
        group_wanted,  ///< `port` wants to own it.
        group_part,    ///< From `port`, which hands it over: the next `part` of it.
        group_whole,   ///< From `port`: that was all.
        group_moved,   ///< `port` owns it.
        group_gone,
        group_sweep,  ///< The table is full, so idle groups have to go.
    };

    Kind kind = Kind::link_up;
    PortId port = 0;
    LinkAddress link;
    wire::IpAddress address{};
    std::uint64_t bytes = 0;
    std::uint32_t paused = 0;
    Control control;
    std::array<std::byte, 32> part{};

    /// Traffic causes the others again, so a shard that has fallen far behind can do without them.
    bool must_arrive() const { return kind <= Kind::link_speed || kind >= Kind::group_wanted; }
};

}  // namespace spindrift::switching
