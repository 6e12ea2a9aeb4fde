// Routes IPv4 and IPv6: the lookup before the load balancer, and the rewrite after it.
#pragma once

#include "switch/forwarding/host_cache.hpp"
#include "switch/forwarding/icmp_responder.hpp"
#include "switch/forwarding/interfaces.hpp"
#include "switch/forwarding/route_table.hpp"

namespace spindrift::switching {

/// It changes the MACs, the VLAN tag, the TTL and IPv4's checksum. The ICRC covers none of them.
class Router {
public:
    Router(const Settings& settings, Context& context, Egress& egress, Bridge& bridge,
           Interfaces& interfaces);

    /// Gives each packet its paths. Deals with those that end here instead, and returns the others.
    std::span<Transit> look_up(Time now, PortId ingress, std::span<Transit> transits);

    /// Rewrites and queues at most `max_burst` packets, whose egress has been chosen.
    void forward(Time now, PortId ingress, std::span<const Transit> transits);

    /// Takes a `neighbour_` message from any shard.
    void update_neighbour(Time now, const ShardMessage& message);

    /// The bridged port of a host below the gateway. `no_port` if that is not known; then it is asked for.
    PortId port_of(Time now, const wire::IpAddress& host);
    /// Whether this is an address of the switch, of a neighbour, or one that has a route of its own.
    bool knows_host(const wire::IpAddress& address);

    RouteTable& routes() { return routes_; }
    const RouteTable& routes() const { return routes_; }
    std::size_t waiting_packets() const { return waiting_.held_packets(); }

    void advance(Time now) { waiting_.advance(now); }
    Time next_deadline() const { return waiting_.next_deadline(); }

private:
    [[gnu::noinline]] void terminate(Time now, PortId ingress, const Transit& transit,
                                     RouteTable::Action action);
    const Port* find_plain_way(Time now, const Transit& transit, const Port* ports,
                               const wire::MacAddress*& next_hop);
    /// False if the host is not known to be on a port, without a VLAN.
    [[gnu::noinline]] bool look_for(Time now, const wire::Frame& frame, HostCache::Way& way);
    [[gnu::noinline]] void resolve_and_send(Time now, PortId ingress, const Transit& transit);
    void send(Time now, Packet packet, wire::Frame frame, Note note, const LinkAddress& next_hop);

    Context& context_;
    Egress& egress_;
    Bridge& bridge_;
    Interfaces& interfaces_;
    wire::MacAddress mac_;
    RouteTable routes_;
    NextHopCache next_hops_;
    HostCache hosts_;
    WaitingRoom waiting_;
    IcmpResponder icmp_;
};

}  // namespace spindrift::switching
