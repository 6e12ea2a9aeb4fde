// Routes IPv4 and IPv6: the lookup before the load balancer, and the rewrite after it.
#pragma once

#include "switch/forwarding/icmp_responder.hpp"
#include "switch/forwarding/interfaces.hpp"
#include "switch/forwarding/route_table.hpp"

namespace spindrift::switching {

/// It changes the MACs, the VLAN tag, the TTL and IPv4's checksum. The ICRC covers none of them.
class Router {
public:
    Router(const Settings& settings, Context& context, Egress& egress, Bridge& bridge,
           Interfaces& interfaces);

    /// Gives the packet its paths. False if it ends here instead, and has been dealt with.
    /// `frame` is the caller's copy of the transit's, which can stay in registers.
    [[gnu::always_inline]] bool look_up(Time now, PortId ingress, std::uint16_t vlan,
                                        const wire::Frame& frame, Transit& transit) {
        const RouteTable::Entry& route = routes_.find(frame);
        const std::uint8_t hops_left = frame.is_ipv4() ? frame.ipv4().ttl : frame.ipv6().hop_limit;
        if (!route.has_paths() || hops_left <= 1) [[unlikely]] {
            terminate(now, ingress, vlan, transit, route.action);
            return false;
        }
        transit.paths = route.paths;
        transit.is_last_hop = route.action == RouteTable::Action::deliver;
        return true;
    }

    /// Rewrites and queues packets whose egress has been chosen.
    void forward(Time now, PortId ingress, std::span<const Transit> transits);

    /// Takes a `neighbour_` message from any shard.
    void update_neighbour(Time now, const ShardMessage& message);

    RouteTable& routes() { return routes_; }

    void advance(Time now) { waiting_.advance(now); }
    Time next_deadline() const { return waiting_.next_deadline(); }

private:
    void terminate(Time now, PortId ingress, std::uint16_t vlan, const Transit& transit,
                   RouteTable::Action action);
    [[gnu::noinline]] void resolve_and_send(Time now, PortId ingress, const Transit& transit);
    void send(Time now, Packet packet, const wire::Frame& frame, Note note, const LinkAddress& next_hop);

    Context& context_;
    Egress& egress_;
    Bridge& bridge_;
    Interfaces& interfaces_;
    wire::MacAddress mac_;
    RouteTable routes_;
    NextHopCache next_hops_;
    WaitingRoom waiting_;
    IcmpResponder icmp_;
};

}  // namespace spindrift::switching
