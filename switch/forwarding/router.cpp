#include "switch/forwarding/router.hpp"

#include <utility>

#include "switch/config/validate.hpp"
#include "switch/forwarding/path_tagging.hpp"

namespace spindrift::switching {
namespace {

/// Leaves the frame untagged.
[[gnu::always_inline]] inline void rewrite(Packet packet, const wire::Frame& frame,
                                           const wire::MacAddress& destination,
                                           const wire::MacAddress& source) {
    const wire::Frame view = frame;  // The writes below could alias the original.
    if (view.is_ipv4()) [[likely]] {
        view.ipv4().decrement_ttl();
    } else {
        --view.ipv6().hop_limit;
    }
    view.ethernet().destination = destination;
    view.ethernet().source = source;
    if (view.has_vlan()) [[unlikely]] {
        pop_tag(packet);
    }
}

}  // namespace

Router::Router(const Settings& settings, Context& context, Egress& egress, Bridge& bridge,
               Interfaces& interfaces)
    : context_(context),
      egress_(egress),
      bridge_(bridge),
      interfaces_(interfaces),
      mac_(settings.mac),
      routes_(settings, context.ports),
      waiting_(context, egress.buffer()),
      icmp_(settings, context, egress) {
    for (const StaticNeighbour& neighbour : settings.neighbours) {
        const NextHop hop{*interface_of(settings, neighbour), neighbour.address};
        const LinkAddress link{neighbour.mac,
                               neighbour.port ? context.ports[*neighbour.port].vlan : std::uint16_t{0}};
        next_hops_.set_static(hop, link);
        interfaces.set_static(hop, link);
    }
}

std::span<Transit> Router::look_up(Time now, PortId ingress, std::span<Transit> transits) {
    Transit* kept = transits.data();
    for (auto next = transits.begin(); next != transits.end();) {
        Transit& transit = *next++;
        const wire::Frame& frame = transit.frame;
        const std::uint8_t hops_left = frame.is_ipv4() ? frame.ipv4().ttl : frame.ipv6().hop_limit;
        const RouteTable::Entry& route = routes_.find(frame);
        if (!route.has_paths() || hops_left <= 1) [[unlikely]] {
            terminate(now, ingress, transit, route.action);
            continue;
        }
        if (kept != &transit) [[unlikely]] {
            *kept = transit;
        }
        const auto take_route = [entry = route](Transit& taker) {
            taker.paths = entry.paths;
            taker.route_length = entry.length;
            taker.is_last_hop = entry.action == RouteTable::Action::deliver;
        };
        take_route(*kept++);
        if (frame.is_ipv4() && kept == std::to_address(next)) {
            const auto range = routes_.last_ipv4_range();
            for (; next != transits.end() && next->frame.is_ipv4() && next->frame.ipv4().ttl > 1 &&
                   range.contains(next->frame.ipv4().destination.get());
                 ++kept) {
                take_route(*next++);
            }
        }
    }
    return {transits.data(), kept};
}

void Router::terminate(Time now, PortId ingress, const Transit& transit, RouteTable::Action action) {
    switch (action) {
        case RouteTable::Action::forward:
        case RouteTable::Action::deliver:
            icmp_.time_exceeded(now, ingress, transit.packet, transit.frame);
            context_.drop(transit.packet, &Drops::ttl_expired);
            break;
        case RouteTable::Action::local:
            if (icmp_.answer_ping(ingress, transit.packet, transit.frame)) {
                context_.pool.release(transit.packet);
                break;
            }
            [[fallthrough]];
        case RouteTable::Action::link_scope:
            interfaces_.receive(now, ingress, transit.packet, transit.vlan);
            break;
        case RouteTable::Action::discard:
            context_.drop(transit.packet, &Drops::no_route);
            break;
    }
}

/// Null unless the frame needs nothing but new MACs. `next_hop` gets its destination.
[[gnu::always_inline]] inline const Port* Router::find_plain_way(Time now, const Transit& transit,
                                                                 const Port* ports,
                                                                 const wire::MacAddress*& next_hop) {
    if (!transit.is_last_hop) [[likely]] {
        const Port& port = ports[transit.egress];
        next_hop = &port.peer_mac;
        return now < port.peer_check_at && !transit.has_tag ? &port : nullptr;
    }
    if (transit.egress != gateway_port || transit.has_tag) {
        return nullptr;
    }
    const wire::IpAddress host = transit.frame.destination();
    HostCache::Way& way = hosts_.place_of(host);
    if ((way.host != host || !bridge_.stations().holds(now, way.sighting)) &&
        !look_for(now, transit.frame, way)) [[unlikely]] {
        return nullptr;
    }
    next_hop = &way.mac;
    const Port& port = ports[way.sighting.port];
    return port.is_up && (port.takes_segments || !transit.packet.is_chain()) ? &port : nullptr;
}

bool Router::look_for(Time now, const wire::Frame& frame, HostCache::Way& way) {
    const NextHopCache::Entry* known = next_hops_.find({gateway_port, frame.destination()});
    if (known == nullptr || known->link.vlan != 0) {
        return false;
    }
    way = {frame.destination(), known->link.mac, bridge_.stations().sight(MacTable::key(known->link.mac, 0))};
    way.sighting.until = std::min(way.sighting.until, known->check_at);
    return bridge_.stations().holds(now, way.sighting);
}

[[gnu::flatten]] void Router::forward(Time now, PortId ingress, std::span<const Transit> transits) {
    const Port* ports = context_.ports.data();
    for (auto next = transits.begin(); next != transits.end();) {
        // Queueing comes apart from rewriting, since a store to a frame makes the compiler read all else
        // again.
        std::array<Egress::Outgoing, max_burst> plain;
        Egress::Outgoing* out = plain.data();
        const Priority priority = next->priority;
        std::uint64_t bytes = 0;
        for (; next != transits.end() && next->priority == priority; ++next) {
            const Packet packet = next->packet;
            const wire::MacAddress* next_hop = nullptr;
            const Port* port = find_plain_way(now, *next, ports, next_hop);
            if (port == nullptr || packet.length() > port->max_length) [[unlikely]] {
                break;
            }
            rewrite(packet, next->frame, *next_hop, port->mac);
            *out++ = {packet, packet.length(), port->outlet, static_cast<PortId>(port - ports)};
            bytes += packet.length();
        }
        if (out != plain.data()) {
            egress_.enqueue(ingress, priority, {plain.data(), out}, bytes);
        }
        if (next != transits.end() && next->priority == priority) {
            resolve_and_send(now, ingress, *next++);
        }
    }
}

void Router::resolve_and_send(Time now, PortId ingress, const Transit& transit) {
    const Note note = Note{ingress, transit.egress, transit.priority}.with_tag(transit.has_tag);
    Port* port = transit.is_last_hop ? nullptr : &context_.ports[transit.egress];
    if (port != nullptr && now < port->peer_check_at) {
        send(now, transit.packet, transit.frame, note, {port->peer_mac});
        return;
    }
    const NextHop hop{transit.egress, port != nullptr ? port->peer : transit.frame.destination()};
    NextHopCache::Entry* known = next_hops_.find(hop);
    if (known == nullptr) {
        const bool has_asked = waiting_.is_waiting_for(hop);
        transit.packet.set_note(note);
        waiting_.hold(now, hop, transit.packet);
        if (!has_asked) {
            interfaces_.resolve(now, hop);
        }
        return;
    }
    const bool is_due = known->check_at <= now;
    if (is_due) [[unlikely]] {
        known->check_at = now + NextHopCache::check_interval;
    }
    if (port != nullptr) {
        port->peer_mac = known->link.mac;
        port->peer_check_at = known->check_at;
    }
    send(now, transit.packet, transit.frame, note, known->link);
    if (is_due) [[unlikely]] {
        interfaces_.resolve(now, hop);
    }
}

void Router::send(Time now, Packet packet, wire::Frame frame, Note note, const LinkAddress& next_hop) {
    const PortId egress = note.egress() == gateway_port ? bridge_.find(now, next_hop) : note.egress();
    // A multicast copy, whose member has left the port that it was made for.
    if (packet.is_chain() && (egress == no_port || !context_.ports[egress].takes_segments)) [[unlikely]] {
        const Packet chain = std::exchange(packet, context_.pool.copy(packet));
        if (!packet) {
            context_.drop(chain, &Drops::no_mbuf);
            return;
        }
        context_.pool.release(chain);
        frame.data = packet.data();
    }
    if (egress == no_port) [[unlikely]] {
        rewrite(packet, frame, next_hop.mac, mac_);
        // Unlike a bridged frame, a routed one may leave by the port that it came in by.
        bridge_.forward(now, packet, next_hop.vlan, {gateway_port, no_port, note.priority()});
        return;
    }
    const Port& port = context_.ports[egress];
    const bool takes_tag = note.has_tag() && !port.is_host;
    const std::uint32_t room = port.max_length - (takes_tag ? std::uint32_t{sizeof(wire::PathTag)} : 0);
    if (packet.length() > room && untagged_length(packet) > room) [[unlikely]] {
        icmp_.too_big(now, note.ingress(), packet, frame, port.mtu() - (port.max_length - room));
        context_.drop(packet, &Drops::mtu_exceeded);
        return;
    }
    rewrite(packet, frame, next_hop.mac, port.mac);
    if (takes_tag) {
        push_path_tag(packet);
        context_.counters.tag_bytes += sizeof(wire::PathTag);
        egress_.send(packet, note.leaving_by(egress));
    } else if (next_hop.vlan != 0) {
        bridge_.send(packet, next_hop.vlan, note.leaving_by(egress));
    } else {
        egress_.send(packet, note.leaving_by(egress));
    }
}

PortId Router::port_of(Time now, const wire::IpAddress& host) {
    const NextHop hop{gateway_port, host};
    if (next_hops_.find(hop) == nullptr) {
        interfaces_.resolve(now, hop);
    }
    const NextHopCache::Entry* known = next_hops_.find(hop);
    return known != nullptr ? bridge_.find(now, known->link) : no_port;
}

bool Router::knows_host(const wire::IpAddress& address) {
    const RouteTable::Entry& route = routes_.match(address);
    return route.length == (address.is_v4() ? 32 : 128) ||
           (route.action == RouteTable::Action::deliver &&
            next_hops_.find({route.paths->all.front(), address}) != nullptr);
}

void Router::update_neighbour(Time now, const ShardMessage& message) {
    const NextHop hop{message.port, message.address};
    if (hop.interface != gateway_port) {
        // The port's copy is made again by its next packet. A `peer_mac` stays as it is.
        Port& port = context_.ports[hop.interface];
        if (port.peer == hop.address && port.peer_check_at != Time::never()) {
            port.peer_check_at = Time{};
        }
    } else {
        hosts_.place_of(hop.address) = {};
    }
    if (message.kind == ShardMessage::Kind::neighbour_unreachable) {
        next_hops_.erase(hop);
        waiting_.give_up(hop);
        return;
    }
    next_hops_.set(now, hop, message.link);
    for (const Packet packet : waiting_.take(hop)) {
        wire::Frame frame;
        packet.parse(frame);
        send(now, packet, frame, packet.note<Note>(), message.link);
    }
}

}  // namespace spindrift::switching
