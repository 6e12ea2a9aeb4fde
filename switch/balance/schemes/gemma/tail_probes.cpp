#include "switch/balance/schemes/gemma/tail_probes.hpp"

#include "common/wire/icrc.hpp"
#include "switch/forwarding/path_tagging.hpp"
#include "switch/forwarding/router.hpp"

namespace spindrift::switching::gemma {

/// The interval is how long Gemma's simulator waits for a tail at all.
TailProbes::TailProbes(const SchemeSetup& setup)
    : context_(setup.context),
      router_(*setup.router),
      interval_(scaled_timer(setup.settings, microseconds(200))) {}

void TailProbes::follow(Time now, const Transit& tail, std::uint8_t tier, std::uint8_t phase) {
    const wire::Frame& frame = tail.frame;
    waiting_.push_back({.due = now + interval_,
                        .flow = flow_key(frame),
                        .addressing = {.source = frame.source(),
                                       .destination = frame.destination(),
                                       .traffic_class = wire::traffic_class(frame.dscp(), wire::Ecn::not_ect),
                                       .source_port = frame.udp().source_port.get()},
                        .qpn = frame.bth().destination_qpn(),
                        .old_port = tail.egress,
                        .priority = tail.priority,
                        .tier = tier,
                        .phase = phase});
}

void TailProbes::send_front(Time now, const wire::PathTag& tag, PortId new_port) {
    Probe probe = waiting_.pop_front();
    probe.due = now + interval_;
    waiting_.push_back(probe);

    const Paths* paths = router_.routes().paths_to(probe.addressing.destination);
    const PortId port = paths != nullptr && paths->is_live(probe.old_port) ? probe.old_port : new_port;
    const wire::RocePath headers{probe.addressing};
    const Packet packet =
        context_.ports[port].is_up ? context_.pool.allocate(headers.frame_length(0)) : Packet{};
    if (!packet) {
        return;
    }
    const wire::Frame frame =
        headers.stamp(packet.data(), wire::Bth::make(wire::Opcode::send_only, probe.qpn, wire::Psn{}), 0);
    // No host is to get it, and none would take it: this partition key is invalid.
    frame.bth().partition_key.set(0);
    wire::write_icrc(frame);
    std::array<Transit, 1> transit{
        {{.packet = packet, .frame = frame, .paths = paths, .egress = port, .priority = probe.priority}}};
    set_tag(transit[0], tag);
    ++context_.counters.control_frames;
    context_.counters.control_bytes += packet.length() + sizeof tag;
    router_.forward(now, gateway_port, transit);
}

}  // namespace spindrift::switching::gemma
