#include "switch/forwarding/icmp_responder.hpp"

namespace spindrift::switching {
namespace {

using namespace wire;

/// RFC 1812, 4.3.2.7, and RFC 4443, 2.4: no error about an error, a later fragment or a group's packet.
bool deserves_error(Packet packet, const Frame& frame) {
    if (!has_unicast_source(frame) || (frame.is_ipv4() && (frame.ipv4().fragment.get() & 0x1fff) != 0)) {
        return false;
    }
    if (frame.protocol() != (frame.is_ipv4() ? ip_protocol::icmp : ip_protocol::icmpv6)) {
        return true;
    }
    if (frame.ip_payload().empty() || packet.is_elided()) {
        return false;
    }
    const auto type = std::to_integer<std::uint8_t>(frame.ip_payload()[0]);
    return frame.is_ipv4() ? type == icmp_type::echo_request || type == icmp_type::echo_reply
                           : type >= icmpv6_type::echo_request;
}

}  // namespace

IcmpResponder::IcmpResponder(const Settings& settings, Context& context, Egress& egress)
    : context_(context), egress_(egress) {
    for (const IpPrefix& gateway : settings.gateways) {
        addresses_.push_back({gateway, gateway_port});
    }
    for (std::size_t id = 0; id < settings.ports.size(); ++id) {
        for (const IpPrefix& address : settings.ports[id].addresses) {
            addresses_.push_back({address, static_cast<PortId>(id)});
        }
    }
}

bool IcmpResponder::answer_ping(PortId ingress, Packet packet, const Frame& frame) {
    const std::optional<IcmpMessage> request = parse_echo_request(packet, frame);
    if (request) {
        ++context_.counters.local_packets;
        send(ingress, make_echo_reply(context_.pool, context_.ports[ingress].mac, frame.destination(), frame,
                                      *request));
    }
    return request.has_value();
}

void IcmpResponder::time_exceeded(Time now, PortId ingress, Packet packet, const Frame& frame) {
    send_error(now, ingress, packet, frame,
               {.type = frame.is_ipv4() ? icmp_type::time_exceeded : icmpv6_type::time_exceeded});
}

void IcmpResponder::too_big(Time now, PortId ingress, Packet packet, const Frame& frame, std::uint32_t mtu) {
    constexpr std::uint8_t fragmentation_needed = 4;
    send_error(now, ingress, packet, frame,
               frame.is_ipv4() ? IcmpHeader{icmp_type::unreachable, fragmentation_needed, Be16{0}, Be32{mtu}}
                               : IcmpHeader{icmpv6_type::packet_too_big, 0, Be16{0}, Be32{mtu}});
}

void IcmpResponder::send_error(Time now, PortId ingress, Packet packet, const Frame& frame,
                               const IcmpHeader& header) {
    if (errors_paid_at_ >= now + error_interval * error_burst || !deserves_error(packet, frame)) {
        return;
    }
    errors_paid_at_ = std::max(errors_paid_at_, now) + error_interval;
    const std::optional<IpAddress> source = source_for(ingress, frame.source());
    if (!source) {
        return;
    }
    // Quote as much as fits the datagram size that every host accepts.
    const Port& port = context_.ports[ingress];
    const std::size_t room = std::min(port.mtu(), frame.is_ipv4() ? 576U : 1280U) - sizeof header -
                             (frame.is_ipv4() ? sizeof(Ipv4Header) : sizeof(Ipv6Header));
    const std::size_t end =
        std::min({std::size_t{frame.datagram_end}, packet.stored().size(), frame.network_offset + room});
    send(ingress, make_icmp(context_.pool, {port.mac, LinkAddress::of_sender(frame), *source, frame.source()},
                            {header, packet.stored().first(end).subspan(frame.network_offset)}));
}

std::optional<IpAddress> IcmpResponder::source_for(PortId ingress, const IpAddress& destination) const {
    const PortId interface = context_.ports[ingress].is_routed ? ingress : gateway_port;
    std::optional<IpAddress> best;
    int best_rank = -1;
    for (const Address& own : addresses_) {
        if (own.prefix.address.is_v4() != destination.is_v4() || is_link_local(own.prefix.address)) {
            continue;
        }
        const int rank = own.interface != interface ? 0 : (own.prefix.contains(destination) ? 2 : 1);
        if (rank > best_rank) {
            best = own.prefix.address;
            best_rank = rank;
        }
    }
    return best;
}

void IcmpResponder::send(PortId port, Packet answer) {
    if (answer) {
        egress_.send(answer, {gateway_port, port, 0});
    }
}

}  // namespace spindrift::switching
