#include "switch/forwarding/bridge.hpp"

#include "switch/forwarding/vlan_tag.hpp"

namespace spindrift::switching {

Bridge::Bridge(const Settings& settings, Context& context, Egress& egress)
    : context_(context), egress_(egress), stations_(settings.mac_table_size, settings.mac_ageing) {
    for (std::size_t id = 0; id < context.ports.size(); ++id) {
        if (const Port& port = context.ports[id]; !port.is_routed) {
            (port.vlan == 0 ? trunks_ : access_ports_[port.vlan]).push_back(static_cast<PortId>(id));
        }
    }
    for (const StaticNeighbour& neighbour : settings.neighbours) {
        if (neighbour.port && !context.ports[*neighbour.port].is_routed) {
            stations_.set_static(MacTable::key(neighbour.mac, context.ports[*neighbour.port].vlan),
                                 *neighbour.port);
        }
    }
}

void Bridge::copy_station(Time now, PortId port, const LinkAddress& station) {
    stations_.learn(now, MacTable::key(station.mac, station.vlan), port);
}

void Bridge::publish(MacTable::Learnt learnt, PortId port, const LinkAddress& station) {
    if (learnt == MacTable::Learnt::refused) {
        ++context_.counters.stations_refused;
        return;
    }
    context_.counters.stations_learnt += learnt == MacTable::Learnt::added ? 1 : 0;
    context_.counters.station_moves += learnt == MacTable::Learnt::moved ? 1 : 0;
    egress_.tell_others({ShardMessage::Kind::station, port, station});
}

void Bridge::forward(Time now, Packet packet, std::uint16_t vlan, Note note) {
    const PortId port = find(now, {wire::view_as<wire::EthernetHeader>(packet.data()).destination, vlan});
    if (port == no_port) {
        if (!flood(packet, vlan, note)) {
            ++(has_other_member(vlan, note.ingress()) ? context_.drops.link_down : context_.drops.filtered);
        }
    } else if (port == note.ingress()) {
        context_.drop(packet, &Drops::filtered);
    } else {
        send(packet, vlan, note.leaving_by(port));
    }
}

void Bridge::send(Packet packet, std::uint16_t vlan, Note note) {
    const Port& port = context_.ports[note.egress()];
    if (untagged_length(packet) > port.max_length) [[unlikely]] {
        context_.drop(packet, &Drops::mtu_exceeded);
        return;
    }
    if (port.vlan != 0) {
        if (is_tagged(packet)) {
            pop_tag(packet);
        }
    } else if (!tag_for_trunk(packet, vlan, note.priority())) [[unlikely]] {
        context_.drop(packet, &Drops::no_mbuf);
        return;
    }
    egress_.send(packet, note);
}

bool Bridge::flood(Packet packet, std::uint16_t vlan, Note note) {
    // Each port is served when the next has been found, so that the last one can have the original.
    std::optional<PortId> last;
    const auto visit = [&](const std::vector<PortId>& members) {
        for (const PortId member : members) {
            if (member == note.ingress() || !context_.ports[member].is_up) {
                continue;
            }
            if (const Packet duplicate = last ? copy(packet) : Packet{}) {
                send(duplicate, vlan, note.leaving_by(*last));
            }
            last = member;
        }
    };
    visit(trunks_);
    if (const auto access = access_ports_.find(vlan); access != access_ports_.end()) {
        visit(access->second);
    }
    if (!last) {
        context_.pool.release(packet);
        return false;
    }
    ++context_.counters.flooded;
    send(packet, vlan, note.leaving_by(*last));
    return true;
}

void Bridge::flood_tree(Packet packet, Note note) {
    for (std::size_t index = 0; index < context_.ports.size(); ++index) {
        const auto id = static_cast<PortId>(index);
        const Port& port = context_.ports[id];
        if (const Packet duplicate =
                port.floods_datagrams && port.is_up && id != note.ingress() ? copy(packet) : Packet{}) {
            send(duplicate, 0, note.leaving_by(id));
        }
    }
    ++context_.counters.flooded;
    context_.pool.release(packet);
}

bool Bridge::has_other_member(std::uint16_t vlan, PortId port) const {
    const auto is_other = [&](PortId member) { return member != port; };
    const auto access = access_ports_.find(vlan);
    return std::ranges::any_of(trunks_, is_other) ||
           (access != access_ports_.end() && std::ranges::any_of(access->second, is_other));
}

void Bridge::flood_every_vlan(Packet packet, Note note) {
    for (const auto& [vlan, members] : access_ports_) {
        if (const Packet duplicate = copy(packet)) {
            flood(duplicate, vlan, note);
        }
    }
    flood(packet, 0, note);
}

Packet Bridge::copy(Packet packet) {
    const Packet duplicate = context_.pool.copy(packet);
    context_.drops.no_mbuf += duplicate ? 0 : 1;
    return duplicate;
}

}  // namespace spindrift::switching
