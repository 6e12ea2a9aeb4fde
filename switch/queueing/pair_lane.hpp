// The lane of a port for all that two hosts send each other, where a load balancer must see both directions.
#pragma once

#include "common/core/port_sharer.hpp"
#include "common/core/random.hpp"

namespace spindrift::switching {

inline LaneId pair_lane(const wire::Frame& frame, std::size_t lane_count) {
    const auto hash = [](const wire::IpAddress& address) {
        return mix(mix(address.word(0)) ^ address.word(1));
    };
    return static_cast<LaneId>((hash(frame.source()) + hash(frame.destination())) % lane_count);
}

}  // namespace spindrift::switching
