#include "common/net/control_frames.hpp"

#include <algorithm>

#include "common/net/traffic_class.hpp"

namespace spindrift {
namespace {

using namespace wire;

struct BlankFrame {
    Packet packet;
    std::byte* body;
};

/// An Ethernet header and room for the body, padded with zeros to the minimum length.
BlankFrame start_frame(PacketPool& pool, const MacAddress& source, const LinkAddress& to, Be16 type,
                       std::uint32_t body_length) {
    const bool is_tagged = to.vlan != 0;
    const std::uint32_t tag_length = is_tagged ? sizeof(VlanTag) : 0;
    const std::uint32_t untagged_length = sizeof(EthernetHeader) + body_length;
    const Packet packet = pool.allocate(std::max(untagged_length, min_frame_length) + tag_length);
    if (!packet) {
        return {};
    }
    std::ranges::fill(packet.stored(), std::byte{0});
    view_as<EthernetHeader>(packet.data()) = {to.mac, source, is_tagged ? ethertype::vlan : type};
    std::byte* behind = packet.data() + sizeof(EthernetHeader);
    if (is_tagged) {
        view_as<VlanTag>(behind) = VlanTag::make(to.vlan, control_priority, type);
    }
    return {packet, behind + tag_length};
}

}  // namespace

Packet make_arp(PacketPool& pool, const LinkAddress& to, const ArpMessage& message) {
    const BlankFrame frame = start_frame(pool, message.sender_mac, to, ethertype::arp, sizeof message);
    if (frame.packet) {
        view_as<ArpMessage>(frame.body) = message;
    }
    return frame.packet;
}

Packet make_icmp(PacketPool& pool, const IcmpAddressing& addressing, const IcmpMessage& message) {
    const IpAddress& destination = addressing.destination;
    const BlankFrame frame = start_frame(pool, addressing.source_mac, addressing.to,
                                         destination.is_v4() ? ethertype::ipv4 : ethertype::ipv6,
                                         message.datagram_length(destination));
    if (frame.packet) {
        message.write_datagram(frame.body, addressing.source, destination, addressing.hop_limit);
    }
    return frame.packet;
}

Packet make_udp(PacketPool& pool, const UdpAddressing& addressing, std::span<const std::byte> payload) {
    const auto& [source_mac, to, source, destination, port] = addressing;
    const auto length = static_cast<std::uint16_t>(sizeof(UdpHeader) + payload.size());
    const std::uint32_t ip_length = destination.is_v4() ? sizeof(Ipv4Header) : sizeof(Ipv6Header);
    const BlankFrame frame = start_frame(
        pool, source_mac, to, destination.is_v4() ? ethertype::ipv4 : ethertype::ipv6, ip_length + length);
    if (!frame.packet) {
        return frame.packet;
    }
    write_ip_header(frame.body, source, destination,
                    {ip_protocol::udp, length, traffic_class(cnp_dscp, Ecn::not_ect)});
    auto& udp = view_as<UdpHeader>(frame.body + ip_length) = {Be16{port}, Be16{port}, Be16{length}, Be16{0}};
    std::ranges::copy(payload, frame.body + ip_length + sizeof udp);
    const Be16 checksum = checksum_of(sum_pseudo_header(source, destination, ip_protocol::udp, length) +
                                      sum_words({frame.body + ip_length, length}));
    udp.checksum = checksum.raw() != 0 ? checksum : Be16{0xffff};
    return frame.packet;
}

std::optional<std::uint16_t> udp_port_of(const Frame& frame) {
    const bool is_udp = frame.is_ip() && frame.protocol() == ip_protocol::udp &&
                        !(frame.is_ipv4() && frame.ipv4().is_fragment()) &&
                        frame.ip_payload().size() >= sizeof(UdpHeader);
    return is_udp ? std::optional{frame.udp().destination_port.get()} : std::nullopt;
}

std::optional<std::span<const std::byte>> udp_payload(Packet packet, const Frame& frame) {
    const std::span<const std::byte> datagram = frame.ip_payload();
    const std::uint16_t length = frame.udp().length.get();
    if (packet.is_elided() || length != datagram.size() ||
        (frame.udp().checksum.raw() != 0 &&
         fold_sum(sum_pseudo_header(frame.source(), frame.destination(), ip_protocol::udp, length) +
                  sum_words(datagram)) != 0xffff)) {
        return std::nullopt;
    }
    return datagram.subspan(sizeof(UdpHeader));
}

bool has_unicast_source(const Frame& frame) {
    const IpAddress source = frame.source();
    const bool is_reserved_v4 = source.is_v4() && (!frame.is_ipv4() || source.octets[12] >= 0xf0);
    return !frame.ethernet().source.is_group() && !source.is_unspecified() && !source.is_multicast() &&
           !is_reserved_v4;
}

std::optional<IcmpMessage> parse_echo_request(Packet packet, const Frame& frame) {
    const auto message = packet.is_elided() ? std::nullopt : IcmpMessage::parse(frame);
    const std::uint8_t type = frame.is_ipv4() ? icmp_type::echo_request : icmpv6_type::echo_request;
    const bool is_request = message && message->header.type == type && has_unicast_source(frame) &&
                            frame.destination().is_v4() == frame.is_ipv4();
    return is_request ? message : std::nullopt;
}

Packet make_echo_reply(PacketPool& pool, const MacAddress& source_mac, const IpAddress& source,
                       const Frame& frame, const IcmpMessage& request) {
    IcmpMessage reply = request;
    reply.header.type = frame.is_ipv4() ? icmp_type::echo_reply : icmpv6_type::echo_reply;
    return make_icmp(pool, {source_mac, LinkAddress::of_sender(frame), source, frame.source()}, reply);
}

}  // namespace spindrift
