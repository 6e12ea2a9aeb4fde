#include "rnic_emu/port/host_frames.hpp"

#include "common/net/control_frames.hpp"

namespace spindrift::rnic {
namespace {

constexpr std::size_t addresses_length = 2 * sizeof(wire::MacAddress);

}  // namespace

std::errc HostFrames::bind_udp(std::uint16_t port, DatagramQueue& queue) {
    return udp_queues_.emplace(port, &queue).second ? std::errc{} : std::errc::address_in_use;
}

std::errc HostFrames::send_udp(const wire::IpAddress& destination, std::uint16_t port,
                               std::span<const std::byte> payload) {
    const auto path =
        nic_.port.addressing({.destination = destination,
                              .traffic_class = wire::traffic_class(wire::cnp_dscp, wire::Ecn::not_ect)});
    if (!path) {
        return std::errc::network_unreachable;
    }
    if (payload.size() + sizeof(wire::Ipv6Header) + sizeof(wire::UdpHeader) > nic_.port.settings().mtu) {
        return std::errc::message_size;
    }
    const Packet packet =
        make_udp(nic_.pool, {path->source_mac, {{}, path->vlan.value_or(0)}, path->source, destination, port},
                 payload);
    if (!packet) {
        return std::errc::no_buffer_space;
    }
    nic_.port.send(nic_.transport.now, packet, destination, control_priority);
    nic_.wake();
    return {};
}

bool HostFrames::receive_udp(Packet packet, const wire::Frame& frame) {
    const auto port = udp_port_of(frame);
    const auto bound = port && nic_.port.is_addressed(frame) ? udp_queues_.find(*port) : udp_queues_.end();
    const auto payload = bound != udp_queues_.end() ? udp_payload(packet, frame) : std::nullopt;
    if (payload) {
        bound->second->push_back({frame.source(), {payload->begin(), payload->end()}});
    }
    return payload.has_value();
}

/// The host has the port's addresses too. It needs the answers to its own ARP and solicitations, but a ping
/// has been answered already.
bool HostFrames::pass_to_host(Packet packet, const wire::Frame& frame, bool is_handled) {
    const wire::MacAddress& destination = frame.ethernet().destination;
    const std::uint16_t vlan = frame.has_vlan() ? frame.vlan_tag().vlan() : 0;
    if (!host_stack_ || packet.is_elided() || vlan != nic_.port.settings().vlan.value_or(0) ||
        (destination != nic_.port.settings().mac && !destination.is_group()) ||
        (is_handled && parse_echo_request(packet, frame))) {
        return false;
    }
    const std::span<const std::byte> bytes = packet.stored();
    host_stack_(bytes.first(addresses_length), bytes.subspan(frame.network_offset - sizeof(wire::Be16)));
    return true;
}

std::errc HostFrames::send_host_frame(std::span<const std::byte> bytes) {
    const std::optional<std::uint16_t> vlan = nic_.port.settings().vlan;
    if (bytes.size() < sizeof(wire::EthernetHeader) ||
        bytes.size() > nic_.port.settings().mtu + sizeof(wire::EthernetHeader)) {
        return std::errc::message_size;
    }
    const std::size_t tag_length = vlan ? sizeof(wire::VlanTag) : 0;
    const Packet packet = nic_.pool.allocate(static_cast<std::uint32_t>(bytes.size() + tag_length));
    if (!packet) {
        return std::errc::no_buffer_space;
    }
    std::ranges::copy(bytes.first(addresses_length), packet.data());
    std::ranges::copy(bytes.subspan(addresses_length), packet.data() + addresses_length + tag_length);
    if (vlan) {
        wire::store(packet.data() + addresses_length, std::array{wire::ethertype::vlan, wire::Be16{*vlan}});
    }
    wire::Frame frame;
    const bool is_sound = packet.parse(frame) == wire::ParseError::none;
    nic_.port.enqueue(packet, is_sound ? nic_.port.priorities().of(frame) : 0);
    nic_.wake();
    return {};
}

}  // namespace spindrift::rnic
