#include "tests/rnic_emu/support/script.hpp"

#include <fmt/core.h>

#include "common/wire/icrc.hpp"

namespace spindrift::test {
namespace {

using wire::Be32;
using wire::Be64;
using wire::Opcode;
using wire::PacketKind;

std::string summary(const wire::Frame& frame) {
    static constexpr std::array<std::string_view, 21> names{"send_first",
                                                            "send_middle",
                                                            "send_last",
                                                            "send_last_immediate",
                                                            "send_only",
                                                            "send_only_immediate",
                                                            "write_first",
                                                            "write_middle",
                                                            "write_last",
                                                            "write_last_immediate",
                                                            "write_only",
                                                            "write_only_immediate",
                                                            "read",
                                                            "response_first",
                                                            "response_middle",
                                                            "response_last",
                                                            "response_only",
                                                            "ack",
                                                            "atomic_ack",
                                                            "compare_swap",
                                                            "fetch_add"};
    if (!frame.is_roce || !wire::icrc_is_valid(frame)) {
        return frame.is_roce ? "bad ICRC" : "not RoCE";
    }
    const Opcode opcode = frame.bth().opcode;
    const std::uint32_t psn = frame.bth().psn().value();
    if (opcode == Opcode::acknowledge && frame.payload_length() == sizeof(wire::SackEth)) {
        const auto& sack = wire::view_as<wire::SackEth>(frame.payload());
        return fmt::format("sack {} newest {} arrived {:b} missing {:b}", psn, sack.newest().value(),
                           sack.arrived.get(), sack.missing.get());
    }
    if (opcode == Opcode::acknowledge && !wire::is_ack(frame.extension<wire::Aeth>().syndrome())) {
        return fmt::format("nak {:#x} {}", static_cast<int>(frame.extension<wire::Aeth>().syndrome()), psn);
    }
    std::string line = fmt::format("{} {}", names.at(static_cast<std::size_t>(opcode)), psn);
    if (opcode == Opcode::read_request) {
        const auto& reth = frame.extension<wire::Reth>();
        line += fmt::format(" of {} at {}", reth.length.get(), reth.address.get());
    }
    return line;
}

}  // namespace

Script::Script(const Connection& connection, const NodeOptions& options) : node(0, pool, options) {
    node.connect(node.qpn, peer_qpn, connection);
}

FrameBytes Script::build(const Injected& packet) const {
    const wire::RocePath path{{.source_mac = mac_of(1),
                               .destination_mac = mac_of(0),
                               .vlan = node.options.vlan,
                               .source = address_of(1, node.options.ipv6),
                               .destination = address_of(0, node.options.ipv6)}};
    const wire::OpcodeTraits traits = wire::traits(packet.opcode);
    const std::uint32_t padding = wire::padding_for(packet.length);
    const std::uint32_t length = packet.sack ? sizeof(wire::SackEth) : packet.length;
    const std::uint32_t body_length = traits.extension_length + length + padding;
    FrameBytes bytes(wire::RocePath::max_header_length + path.frame_length(body_length));
    const wire::Frame frame = path.stamp(
        bytes.data(),
        with_attempt(
            wire::Bth::make(packet.opcode, node.qpn, wire::Psn{packet.psn}, padding, packet.ack_request),
            packet.attempt),
        body_length);
    const Be32 rkey{packet.rkey.value_or(node.key)};
    if (traits.kind == PacketKind::atomic_acknowledge) {
        frame.extension<wire::AtomicAckEth>().original.set(packet.operand);
    }
    if (traits.aeth) {
        frame.extension<wire::Aeth>() = wire::Aeth::make(packet.syndrome, 0);
    } else if (traits.kind == PacketKind::atomic) {
        frame.extension<wire::AtomicEth>() = {Be64{packet.address}, rkey, Be64{packet.operand}, Be64{0}};
    } else if (traits.first &&
               (traits.kind == PacketKind::write || traits.kind == PacketKind::read_request)) {
        frame.extension<wire::Reth>() = {Be64{packet.address}, rkey, Be32{packet.dma_length}};
    }
    std::fill_n(frame.payload(), packet.length, fill);
    if (packet.sack) {
        wire::store(frame.payload(), *packet.sack);
    }
    wire::write_icrc(frame);
    bytes.resize(frame.datagram_end);
    return bytes;
}

void Script::inject_frames(const std::vector<FrameBytes>& burst) {
    std::vector<Packet> packets;
    for (const FrameBytes& bytes : burst) {
        packets.push_back(pool.allocate(static_cast<std::uint32_t>(bytes.size())));
        std::ranges::copy(bytes, packets.back().data());
    }
    node.device.receive(now_, 0, packets);
}

void Script::inject(const std::vector<Injected>& burst) {
    std::vector<FrameBytes> frames;
    std::ranges::transform(burst, std::back_inserter(frames),
                           [&](const Injected& packet) { return build(packet); });
    inject_frames(frames);
}

void Script::wait(Duration span) {
    now_ += span;
    node.device.advance(now_);
}

std::vector<FrameBytes> Script::sent_frames() {
    std::vector<FrameBytes> frames;
    std::array<Packet, max_burst> room{};
    while (node.device.next_departure(0) <= now_) {
        for (const Packet packet : std::span{room}.first(node.device.transmit(now_, 0, room))) {
            frames.emplace_back(packet.stored().begin(), packet.stored().end());
            pool.release(packet);
        }
    }
    return frames;
}

std::vector<std::string> Script::sent() {
    std::vector<std::string> lines;
    for (FrameBytes& bytes : sent_frames()) {
        lines.push_back(summary(parsed(bytes)));
    }
    return lines;
}

}  // namespace spindrift::test
