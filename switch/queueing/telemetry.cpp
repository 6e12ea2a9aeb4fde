// In-band telemetry for HPCC: each port that a packet leaves by adds its load and its queue.
#include "common/net/telemetry.hpp"

#include "common/wire/icrc_patch.hpp"
#include "common/wire/path_tag.hpp"
#include "switch/queueing/egress.hpp"

namespace spindrift::switching {
namespace {

using namespace wire;

/// The ICRC is patched, so a packet that was corrupt stays corrupt.
template <typename T>
void rewrite(Packet packet, const Frame& frame, T& field, const T& value) {
    if (packet.is_elided()) {
        field = value;
        return;
    }
    const auto offset = static_cast<std::uint32_t>(reinterpret_cast<std::byte*>(&field) - frame.data);
    for (std::uint32_t at = 0; at < sizeof value; at += sizeof(std::uint32_t)) {
        patch_word(frame, offset + at, load<std::uint32_t>(reinterpret_cast<const std::byte*>(&value) + at));
    }
}

void add_hop(Packet packet, const Hop& hop, std::uint64_t port_hash) {
    Frame frame;
    if (parse_past_path_tag(packet.data(), packet.length(), frame) != ParseError::none || !frame.is_roce ||
        !is_rc(frame.bth().opcode) || packet.is_chain()) {
        return;
    }
    Telemetry* telemetry = Telemetry::in(frame, packet.stored().size() - (frame.data - packet.data()));
    if (telemetry == nullptr || telemetry->hop_count() == Telemetry::max_hops) {
        return;
    }
    const std::uint32_t count = telemetry->hop_count();
    const Be16 path{static_cast<std::uint16_t>((mix(port_hash + telemetry->path.get()) & ~7U) | (count + 1))};
    rewrite(packet, frame, telemetry->hops[count], hop);
    rewrite(packet, frame, view_as<std::array<Be16, 2>>(frame.payload()), {telemetry->signature, path});
    frame.udp().checksum = {};
}

}  // namespace

void Egress::start_stamping() {
    if (!is_stamping_) {
        is_stamping_ = true;
        tell_others({.kind = ShardMessage::Kind::telemetry_seen});
    }
}

void Egress::stamp(Time now, PortId port, std::span<const Packet> packets) {
    // Fine enough to measure one packet, and the clocks still span megabytes.
    const Duration unit = time_for(port, 32);
    std::uint64_t waiting = queued_bytes(port);
    Duration& busy = lines_[port].busy;
    for (const Packet packet : packets) {
        waiting -= packet.length();
        add_hop(packet, {unit, now, busy, time_for(port, waiting)}, mix(salt_ + port));
        busy += time_for(port, link_bytes(packet.length()));
    }
}

}  // namespace spindrift::switching
