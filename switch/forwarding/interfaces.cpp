#include "switch/forwarding/interfaces.hpp"

#include "switch/forwarding/vlan_tag.hpp"

namespace spindrift::switching {

Interfaces::Interfaces(const Settings& settings, Context& context, Egress& egress, Bridge& bridge,
                       Listener listener)
    : context_(context),
      egress_(egress),
      bridge_(bridge),
      listener_(std::move(listener)),
      interfaces_(settings.ports.size() + 1) {
    timers_.resize(interfaces_.size());
    for (std::size_t id = 0; id < settings.ports.size(); ++id) {
        const PortSettings& port = settings.ports[id];
        if (port.shard == context.shard && (port.peer || !port.addresses.empty())) {
            add(static_cast<PortId>(id), {.mac = context.ports[id].mac, .addresses = port.addresses});
        }
    }
    if (!settings.gateways.empty()) {
        const auto bridged = std::ranges::find(context.ports, false, &Port::is_routed);
        gateway_shard_ = bridged == context.ports.end() ? ShardId{0} : bridged->shard;
    }
    if (gateway_shard_ == context.shard) {
        // A host may have a group's address in its own subnet.
        std::vector<wire::IpPrefix> groups = settings.cepheus.prefixes;
        for (const DeclaredGroup& group : settings.groups) {
            groups.push_back({group.address, static_cast<std::uint8_t>(group.address.is_v4() ? 32 : 128)});
        }
        add(gateway_port, {.mac = settings.mac,
                           .addresses = settings.gateways,
                           .proxied = groups,
                           .hears_every_vlan = true});
    }
}

void Interfaces::add(PortId id, InterfaceSettings settings) {
    settings.is_router = true;
    (id == gateway_port ? interfaces_.back() : interfaces_[id]) = std::make_unique<IpInterface>(
        std::move(settings), context_.pool, [this, id](Time now, Packet packet) { emit(now, id, packet); },
        [this, id](Time now, const NeighbourEvent& event) { publish(now, id, event); });
}

template <typename Use>
void Interfaces::with(PortId id, Use use) {
    const auto index = static_cast<TimerQueue::Id>(std::min<std::size_t>(id, interfaces_.size() - 1));
    if (IpInterface* interface = interfaces_[index].get()) {
        use(*interface);
        timers_.set(index, interface->next_deadline());
    }
}

std::vector<std::pair<KnownNeighbour, PortId>> Interfaces::neighbours(Time now) const {
    std::vector<std::pair<KnownNeighbour, PortId>> all;
    for (std::size_t index = 0; index < interfaces_.size(); ++index) {
        if (!interfaces_[index]) {
            continue;
        }
        for (const KnownNeighbour& neighbour : interfaces_[index]->neighbours().list()) {
            const PortId bridged = neighbour.link ? bridge_.find(now, *neighbour.link) : no_port;
            all.emplace_back(neighbour,
                             index + 1 == interfaces_.size() ? bridged : static_cast<PortId>(index));
        }
    }
    return all;
}

void Interfaces::receive(Time now, PortId ingress, Packet packet, std::uint16_t vlan) {
    if (!context_.ports[ingress].is_routed && has_gateway()) {
        send_to_gateway(now, packet, vlan,
                        {gateway_port, gateway_port, control_priority, Note::Kind::for_gateway});
    } else {
        deliver(now, ingress, packet, true);
    }
}

void Interfaces::show_gateway(Time now, Packet packet, std::uint16_t vlan) {
    if (const Packet copy = context_.pool.copy(packet)) {
        send_to_gateway(now, copy, vlan,
                        {gateway_port, gateway_port, control_priority, Note::Kind::seen_by_gateway});
    } else {
        ++context_.drops.no_mbuf;
    }
}

void Interfaces::send_to_gateway(Time now, Packet packet, std::uint16_t vlan, Note note) {
    if (!tag_for_trunk(packet, vlan, control_priority)) {
        context_.drop(packet, &Drops::no_mbuf);
    } else if (gateway_shard_ == context_.shard) {
        receive_at_gateway(now, packet, note);
    } else {
        egress_.enqueue(context_.link_to(*gateway_shard_), packet, note);
    }
}

void Interfaces::receive_at_gateway(Time now, Packet packet, Note note) {
    deliver(now, gateway_port, packet, note.kind() == Note::Kind::for_gateway);
}

void Interfaces::deliver(Time now, PortId id, Packet packet, bool is_addressed) {
    bool is_understood = false;
    if (wire::Frame frame; packet.parse(frame) == wire::ParseError::none) {
        with(id, [&](IpInterface& interface) { is_understood = interface.receive(now, packet, frame); });
    }
    context_.counters.local_packets += is_understood ? 1 : 0;
    context_.drops.unsupported += is_addressed && !is_understood ? 1 : 0;
    context_.pool.release(packet);
}

void Interfaces::emit(Time now, PortId id, Packet packet) {
    const Note note{gateway_port, id, control_priority};
    if (id != gateway_port) {
        egress_.send(packet, note);
        return;
    }
    wire::Frame frame;
    packet.parse(frame);
    const std::uint16_t vlan = LinkAddress::of_sender(frame).vlan;
    if (vlan == 0 && frame.ethernet().destination.is_group()) {
        bridge_.flood_every_vlan(packet, note);
    } else {
        bridge_.forward(now, packet, vlan, note);
    }
}

void Interfaces::publish(Time now, PortId id, const NeighbourEvent& event) {
    if (event.kind == NeighbourEvent::Kind::evicted) {
        return;  // The caches ask again for what they use.
    }
    // The station's own shard has announced it, but on a link that this news could overtake.
    if (const PortId port = id == gateway_port ? bridge_.find(now, event.link) : no_port; port != no_port) {
        egress_.tell_others({ShardMessage::Kind::station, port, event.link});
    }
    const ShardMessage message{event.kind == NeighbourEvent::Kind::resolved
                                   ? ShardMessage::Kind::neighbour_resolved
                                   : ShardMessage::Kind::neighbour_unreachable,
                               id, event.link, event.address};
    egress_.tell_others(message);
    listener_(now, message);
}

void Interfaces::resolve(Time now, const NextHop& hop) {
    const ShardId owner =
        hop.interface == gateway_port ? *gateway_shard_ : context_.ports[hop.interface].shard;
    if (owner != context_.shard) {
        egress_.tell(owner, {ShardMessage::Kind::resolve, hop.interface, {}, hop.address});
        return;
    }
    with(hop.interface, [&](IpInterface& interface) {
        if (const std::optional<LinkAddress> link = interface.neighbours().resolve(now, hop.address)) {
            publish(now, hop.interface, {NeighbourEvent::Kind::resolved, hop.address, *link});
        }
    });
}

void Interfaces::set_static(const NextHop& hop, const LinkAddress& link) {
    with(hop.interface,
         [&](IpInterface& interface) { interface.neighbours().set_static(hop.address, link); });
}

void Interfaces::link_came_up(Time now, PortId port) {
    with(context_.ports[port].is_routed ? port : gateway_port,
         [&](IpInterface& interface) { interface.neighbours().restart_requests(now); });
}

void Interfaces::advance(Time now) {
    while (const std::optional<TimerQueue::Id> index = timers_.pop_expired(now)) {
        with(static_cast<PortId>(*index), [&](IpInterface& interface) { interface.advance(now); });
    }
}

}  // namespace spindrift::switching
