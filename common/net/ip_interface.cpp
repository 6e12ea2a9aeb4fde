#include "common/net/ip_interface.hpp"

#include <algorithm>

namespace spindrift {

using namespace wire;

IpInterface::IpInterface(InterfaceSettings settings, PacketPool& pool, Send send,
                         NeighbourTable::Notify notify)
    : settings_(std::move(settings)),
      pool_(pool),
      send_(std::move(send)),
      neighbours_(
          settings_.max_neighbours, [this](Time now, const IpAddress& target) { ask(now, target); },
          std::move(notify)) {}

bool IpInterface::owns(const IpAddress& address) const {
    return address == link_local_address(settings_.mac) ||
           std::ranges::any_of(settings_.addresses,
                               [&](const IpPrefix& own) { return own.address == address; });
}

bool IpInterface::answers_for(const IpAddress& address) const {
    return owns(address) || std::ranges::any_of(settings_.proxied, [&](const IpPrefix& prefix) {
               return prefix.contains(address);
           });
}

bool IpInterface::is_on_link(const IpAddress& address) const {
    return is_link_local(address) || std::ranges::any_of(settings_.addresses, [&](const IpPrefix& own) {
               return own.contains(address);
           });
}

std::optional<IpAddress> IpInterface::source_for(const IpAddress& destination) const {
    std::optional<IpAddress> fallback;
    for (const IpPrefix& own : settings_.addresses) {
        if (own.contains(destination)) {
            return own.address;
        }
        if (!fallback && own.address.is_v4() == destination.is_v4()) {
            fallback = own.address;
        }
    }
    if (!destination.is_v4() && (!fallback || is_link_local(destination))) {
        return link_local_address(settings_.mac);
    }
    return fallback;
}

bool IpInterface::receive(Time now, Packet packet, const Frame& frame) {
    const EthernetHeader& ethernet = frame.ethernet();
    if (packet.is_elided() || ethernet.source.is_group() ||
        (ethernet.destination != settings_.mac && !ethernet.destination.is_group()) ||
        (LinkAddress::of_sender(frame).vlan != settings_.vlan && !settings_.hears_every_vlan)) {
        return false;
    }
    if (const ArpMessage* arp = ArpMessage::parse(frame, packet.length())) {
        return receive_arp(now, frame, *arp);
    }
    if (const auto request = parse_echo_request(packet, frame)) {
        return receive_ping(now, frame, *request);
    }
    const auto message = IcmpMessage::parse(frame);
    const auto discovery = message ? Discovery::parse(frame, *message) : std::nullopt;
    if (!discovery) {
        return false;
    }
    return discovery->is_solicitation ? receive_solicitation(now, frame, *discovery)
                                      : receive_advertisement(now, frame, *discovery);
}

bool IpInterface::receive_arp(Time now, const Frame& frame, const ArpMessage& arp) {
    const bool is_for_us = answers_for(IpAddress::from_v4(arp.target));
    const LinkAddress sender{arp.sender_mac, LinkAddress::of_sender(frame).vlan};
    if (is_for_us && arp.operation == ArpMessage::request && !sender.mac.is_group()) {
        const auto reply =
            ArpMessage::make(ArpMessage::reply, settings_.mac, arp.target, sender.mac, arp.sender);
        send(now, make_arp(pool_, sender, reply));
    }
    // RFC 826: any message updates its sender's entry, and only one for us creates it.
    learn(now, IpAddress::from_v4(arp.sender), sender, is_for_us);
    return is_for_us;
}

bool IpInterface::receive_solicitation(Time now, const Frame& frame, const Discovery& solicitation) {
    if (!answers_for(solicitation.target) || frame.source().is_multicast()) {
        return false;
    }
    // A node that probes for a duplicate of its address has none yet, and is answered through the group.
    const bool is_probe = frame.source().is_unspecified();
    LinkAddress sender = LinkAddress::of_sender(frame);
    sender.mac = is_probe ? multicast_mac(all_nodes) : solicitation.mac.value_or(sender.mac);

    const std::uint32_t flags = Discovery::override_flag | (is_probe ? 0 : Discovery::solicited_flag) |
                                (settings_.is_router ? Discovery::router_flag : 0);
    const DiscoveryBody body{solicitation.target, DiscoveryBody::target_mac_option, 1, settings_.mac};
    send(now, make_icmp(pool_,
                        {settings_.mac, sender, solicitation.target, is_probe ? all_nodes : frame.source(),
                         Discovery::hop_limit},
                        {{.type = icmpv6_type::neighbour_advertisement, .rest = Be32{flags}},
                         std::as_bytes(std::span{&body, 1})}));
    learn(now, frame.source(), sender, true);
    return true;
}

bool IpInterface::receive_advertisement(Time now, const Frame& frame, const Discovery& advertisement) {
    LinkAddress link = LinkAddress::of_sender(frame);
    link.mac = advertisement.mac.value_or(link.mac);
    const std::optional<LinkAddress> known = neighbours_.find(advertisement.target);
    if (!known || known == link || (advertisement.flags & Discovery::override_flag) != 0) {
        learn(now, advertisement.target, link, false);
    }
    return owns(frame.destination());
}

bool IpInterface::receive_ping(Time now, const Frame& frame, const IcmpMessage& request) {
    const bool is_to_all = frame.destination() == all_nodes;
    if (!is_to_all && !owns(frame.destination())) {
        return false;
    }
    const IpAddress source = is_to_all ? *source_for(frame.source()) : frame.destination();
    send(now, make_echo_reply(pool_, settings_.mac, source, frame, request));
    return true;
}

void IpInterface::learn(Time now, const IpAddress& address, const LinkAddress& link, bool create) {
    if (!link.mac.is_group() && !address.is_unspecified() && !address.is_multicast() && !owns(address)) {
        neighbours_.learn(now, address, link, create && is_on_link(address));
    }
}

void IpInterface::ask(Time now, const IpAddress& target) {
    // Requests always go to the group, so that they also find a neighbour whose MAC has changed.
    const std::optional<LinkAddress> known = neighbours_.find(target);
    const std::uint16_t vlan = known ? known->vlan : settings_.vlan;
    const std::optional<IpAddress> source = source_for(target);
    if (target.is_v4()) {
        const auto request = ArpMessage::make(ArpMessage::request, settings_.mac,
                                              source ? source->v4() : Be32{0}, MacAddress{}, target.v4());
        send(now, make_arp(pool_, {MacAddress::broadcast(), vlan}, request));
        return;
    }
    const IpAddress group = solicited_node_address(target);
    const DiscoveryBody body{target, DiscoveryBody::source_mac_option, 1, settings_.mac};
    send(now,
         make_icmp(pool_, {settings_.mac, {multicast_mac(group), vlan}, *source, group, Discovery::hop_limit},
                   {{.type = icmpv6_type::neighbour_solicitation}, std::as_bytes(std::span{&body, 1})}));
}

void IpInterface::send(Time now, Packet packet) {
    if (packet) {
        send_(now, packet);
    }
}

}  // namespace spindrift
