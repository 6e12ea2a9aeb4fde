// Writes a capture of everything that the RNIC can send, over IPv4 and IPv6, for independent tools to check.
#include <cstdio>

#include "common/wire/icrc.hpp"
#include "common/wire/pfc.hpp"
#include "tests/rnic_emu/support/pair.hpp"

namespace spindrift::rnic {
namespace {

using test::FrameBytes;

void connect_by_cm(test::Pair& pair, CmChannel& events, ConnectionId& id) {
    const wire::IpAddress peer = test::address_of(1, pair.a.options.ipv6);
    const auto header = wire::IpCmHeader::make(test::address_of(0, pair.a.options.ipv6), 40000, peer);
    pair.b.device.cm().listen(wire::ip_service_id(7471), events);
    // Nothing listens on the first port, which gives a reject.
    for (const auto port : std::array<std::uint16_t, 2>{7470, 7471}) {
        events.clear();
        pair.a.device.cm().connect(events,
                                   {.path = {peer, wire::traffic_class(26, wire::Ecn::ect0)},
                                    .service_id = wire::ip_service_id(port),
                                    .path_mtu = 256,
                                    .ack_timeout = microseconds(100)},
                                   {.qpn = pair.a.qpn, .private_data = std::as_bytes(std::span{&header, 1})},
                                   id);
        pair.link.run_until([&] { return !events.empty(); });
    }
    pair.b.device.cm().accept(events.pop_front().id, {.qpn = pair.b.qpn});
    pair.settle();
    events.clear();
}

void exchange_every_opcode(test::Pair& pair) {
    for (const std::uint32_t length : {0, 61, 700}) {
        for (const auto immediate : {std::optional<std::uint32_t>{}, std::optional<std::uint32_t>{0x1234}}) {
            for (const Operation operation : {Operation::send, Operation::write}) {
                pair.a.post({.operation = operation, .rkey = pair.b.key, .immediate = immediate},
                            {pair.a.sge(0, length)});
            }
        }
        pair.a.post({.operation = Operation::read, .rkey = pair.b.key}, {pair.a.sge(0, length)});
    }
    for (const Operation operation : {Operation::fetch_add, Operation::compare_swap}) {
        pair.a.post({.operation = operation, .rkey = pair.b.key, .swap_or_add = 1}, {pair.a.sge(0, 8)});
    }
    pair.a.post({.operation = Operation::write, .rkey = 1}, {pair.a.sge(0, 8)});

    // The receives come late, for an RNR NAK, and one packet is lost, for a sequence NAK.
    pair.link.run_for(microseconds(5));
    for (int i = 0; i < 9; ++i) {
        pair.b.post_receive(0, {pair.b.sge(1024, 1024)});
    }
    int middles = 0;
    pair.link.filter = [&](int, const wire::Frame& frame) {
        return frame.bth().opcode != wire::Opcode::write_middle || ++middles != 1;
    };
    pair.settle();
    pair.link.filter = nullptr;
}

FrameBytes make_cnp(bool ipv6) {
    const wire::RocePath path{{.source_mac = test::mac_of(1),
                               .destination_mac = test::mac_of(0),
                               .source = test::address_of(1, ipv6),
                               .destination = test::address_of(0, ipv6),
                               .traffic_class = wire::traffic_class(wire::cnp_dscp, wire::Ecn::ect0)}};
    FrameBytes bytes(path.frame_length(wire::traits(wire::Opcode::cnp).extension_length));
    wire::write_icrc(
        path.stamp(bytes.data(), wire::Bth::make_cnp(17), wire::traits(wire::Opcode::cnp).extension_length));
    return bytes;
}

std::vector<FrameBytes> everything() {
    std::vector<FrameBytes> frames;
    for (const bool ipv6 : {false, true}) {
        for (const auto vlan : {std::optional<std::uint16_t>{}, std::optional<std::uint16_t>{100}}) {
            CmChannel events;
            ConnectionId id = 0;
            test::Pair pair{{.ipv6 = ipv6, .vlan = vlan, .knows_peer = false}};
            pair.link.capture = &frames;
            connect_by_cm(pair, events, id);
            exchange_every_opcode(pair);
            pair.a.device.cm().disconnect(id);
            pair.link.run_until([&] { return !events.empty(); });
            pair.b.device.cm().disconnect(events.pop_front().id);
            pair.settle();
        }
        frames.push_back(make_cnp(ipv6));
    }
    auto pause = wire::PfcFrame::from(test::mac_of(0));
    pause.pause(3, 0xffff);
    wire::store(frames.emplace_back(sizeof pause).data(), pause);
    return frames;
}

}  // namespace
}  // namespace spindrift::rnic

int main(int argc, char** argv) try {
    if (argc != 2) {
        std::fputs("usage: write_opcode_capture OUT.pcap\n", stderr);
        return 2;
    }
    spindrift::test::write_capture(argv[1], spindrift::rnic::everything());
    return 0;
} catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
