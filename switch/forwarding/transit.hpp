// A routed packet between the stages of the pipeline, and the paths that it may take.
#pragma once

#include <vector>

#include "common/core/engine.hpp"
#include "common/net/traffic_class.hpp"

namespace spindrift::switching {

/// Equal-cost ports. Routes that name the same ports share one.
struct Paths {
    /// By path index.
    std::vector<PortId> all;
    /// Those that are up and not withdrawn, in the same order.
    std::vector<PortId> live;

    [[gnu::always_inline]] bool is_live(PortId port) const {
        // Leaving early would be a branch that no predictor can follow from one flow to the next.
        bool is_found = false;
        for (const PortId each : live) {
            is_found |= each == port;
        }
        return is_found;
    }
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
