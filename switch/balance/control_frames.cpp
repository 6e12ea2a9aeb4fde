#include "switch/balance/control_frames.hpp"

#include "switch/forwarding/path_tagging.hpp"
#include "switch/forwarding/router.hpp"

namespace spindrift::switching {
namespace {

using namespace wire;

/// RFC 3692's first for experiments.
constexpr std::uint8_t protocol = 253;

void write_ip(std::byte* data, const IpAddress& from, const IpAddress& to) {
    store(data, EthernetHeader{.type = from.is_v4() ? ethertype::ipv4 : ethertype::ipv6});
    write_ip_header(data + sizeof(EthernetHeader), from, to,
                    {protocol, sizeof(ControlBody), traffic_class(cnp_dscp, Ecn::not_ect)});
}

}  // namespace

std::optional<Control> read_control(const Frame& frame) {
    if (frame.protocol() != protocol || frame.ip_payload().size() < sizeof(ControlBody)) {
        return std::nullopt;
    }
    return Control{load<ControlBody>(frame.ip_payload().data()), frame.source()};
}

void ControlSender::send(Time now, const IpAddress& source, const IpAddress& destination,
                         const ControlBody& body, PortId port) {
    const std::uint32_t header_length =
        sizeof(EthernetHeader) + (source.is_v4() ? sizeof(Ipv4Header) : sizeof(Ipv6Header));
    const Packet packet = context_.pool.allocate(header_length + sizeof body);
    if (!packet) {
        return;
    }
    write_ip(packet.data(), destination, source);
    store(packet.data() + header_length, body);
    ++context_.counters.control_frames;
    context_.counters.control_bytes += packet.length() + sizeof(PathTag);

    std::array<Transit, 1> control{{{.packet = packet, .egress = port, .priority = control_priority}}};
    packet.parse(control[0].frame);
    set_tag(control[0], {.kind = PathTag::Kind::control});
    if (port == no_port) {
        const Paths* paths = router_.routes().paths_to(source);
        if (paths == nullptr || paths->live.empty() || paths->live.front() == gateway_port) {
            context_.drop(packet, &Drops::no_route);
            return;
        }
        control[0].paths = paths;
        control[0].egress = ecmp_.path_of(control[0]);
    }
    if (context_.ports[control[0].egress].is_up) {
        router_.forward(now, gateway_port, control);
    } else {
        context_.drop(packet, &Drops::link_down);
    }
}

}  // namespace spindrift::switching
