// A routed packet between the stages of the pipeline, and the paths that it may take.
#pragma once

#include <vector>

#include "common/core/engine.hpp"
#include "common/core/traffic_class.hpp"

namespace spindrift::switching {

/// Equal-cost ports. Routes that name the same ports share one.
struct Paths {
    /// By path index.
    std::vector<PortId> all;
    /// Those that are up, in the same order.
    std::vector<PortId> live;
};

struct Transit {
    Packet packet;
    wire::Frame frame;
    /// At least one is live. The way down to a host below the gateway is a single path, `gateway_port`.
    const Paths* paths;
    /// The load balancer's choice among the live paths.
    PortId egress;
    /// The VLAN that it arrived in.
    std::uint16_t vlan;
    Priority priority;
    /// The next hop is the destination itself, not the egress port's peer.
    bool is_last_hop;
    /// A path tag waits in its headroom, and goes back on unless it leaves for a host.
    bool has_tag;
    /// Of the prefix that it matched.
    std::uint8_t route_length;
};

}  // namespace spindrift::switching
