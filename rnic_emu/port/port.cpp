#include "rnic_emu/port/port.hpp"

#include <algorithm>

#include "common/wire/icmp.hpp"

namespace spindrift::rnic {

Port::Port(const PortSettings& settings, const PriorityMap& priorities, PacketPool& pool, Drops& drops)
    : settings_(settings),
      priorities_(priorities),
      pool_(pool),
      drops_(drops),
      interface_(
          {.mac = settings.mac, .addresses = settings.addresses, .vlan = settings.vlan.value_or(0)}, pool,
          [this](Time, Packet packet) { enqueue(packet, control_priority); },
          [this](Time, const NeighbourEvent& event) { on_neighbour(event); }) {
    if (const auto own = interface_.source_for(wire::IpAddress::from_v4(wire::Be32{0}))) {
        first_v4_ = own->v4();
    }
    for (const StaticNeighbour& neighbour : settings.neighbours) {
        interface_.neighbours().set_static(neighbour.address, {neighbour.mac, interface_.settings().vlan});
    }
}

Port::~Port() {
    while (priorities_with_frames_ != 0) {
        pool_.release(take_frame(static_cast<Priority>(std::countr_zero(priorities_with_frames_))));
    }
    for (const Unresolved& frame : unresolved_) {
        pool_.release(frame.packet);
    }
}

std::optional<wire::RoceAddressing> Port::addressing(const Path& path, bool may_be_group) const {
    const auto source = path.source ? path.source : interface_.source_for(path.destination);
    if (!source || !interface_.owns(*source) || source->is_v4() != path.destination.is_v4() ||
        path.destination.is_unspecified() ||
        !(path.destination.is_multicast() ? may_be_group
                                          : settings_.next_hop(path.destination).has_value())) {
        return std::nullopt;
    }
    return wire::RoceAddressing{.source_mac = settings_.mac,
                                .vlan = settings_.vlan,
                                .pcp = priorities_.of(path.traffic_class >> 2, true),
                                .source = *source,
                                .destination = path.destination,
                                .traffic_class = path.traffic_class,
                                .hop_limit = path.hop_limit,
                                .flow_label = path.flow_label,
                                .source_port = wire::source_port_for(path.flow_label)};
}

std::optional<wire::MacAddress> Port::resolve(Time now, const wire::IpAddress& destination) {
    if (interface_.owns(destination) || destination.is_multicast()) {
        talks_to_itself_ = true;
        return destination.is_multicast() ? wire::multicast_mac(destination) : settings_.mac;
    }
    const auto link = interface_.neighbours().resolve(now, *settings_.next_hop(destination));
    return link ? std::optional{link->mac} : std::nullopt;
}

void Port::doubt(Time now, const wire::IpAddress& destination) {
    if (const auto hop = settings_.next_hop(destination)) {
        interface_.neighbours().doubt(now, *hop);
    }
}

void Port::send(Time now, Packet packet, const wire::IpAddress& destination, Priority priority) {
    if (const auto mac = resolve(now, destination)) {
        wire::view_as<wire::EthernetHeader>(packet.data()).destination = *mac;
        enqueue(packet, priority);
    } else if (unresolved_.size() < max_control_frames) {
        unresolved_.push_back({packet, *settings_.next_hop(destination), priority});
    } else {
        drop(packet);
    }
}

Packet Port::take_frame(Priority priority) {
    if (frames_[priority].size() == 1) {
        priorities_with_frames_ &= ~(1U << priority);
    }
    return frames_[priority].pop_front();
}

void Port::enqueue(Packet packet, Priority priority) {
    if (frames_[priority].size() < max_control_frames) {
        frames_[priority].push_back(packet);
        priorities_with_frames_ |= 1U << priority;
    } else {
        drop(packet);
    }
}

void Port::drop(Packet packet) {
    ++drops_.control_queue_full;
    pool_.release(packet);
}

void Port::on_neighbour(const NeighbourEvent& event) {
    neighbour_epoch_ = std::max(neighbour_epoch_ + 1, 1U);
    std::erase_if(unresolved_, [&](const Unresolved& frame) {
        if (frame.next_hop != event.address) {
            return false;
        }
        if (event.kind == NeighbourEvent::Kind::resolved) {
            wire::view_as<wire::EthernetHeader>(frame.packet.data()).destination = event.link.mac;
            enqueue(frame.packet, frame.priority);
        } else {
            ++drops_.no_neighbour;
            pool_.release(frame.packet);
        }
        return true;
    });
}

}  // namespace spindrift::rnic
