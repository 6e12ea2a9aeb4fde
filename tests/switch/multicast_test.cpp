// A group's data and feedback at one switch.
#include "common/core/corruption.hpp"
#include "common/net/pause.hpp"
#include "common/wire/selective_ack.hpp"
#include "tests/switch/multicast_rack.hpp"
#include "tests/switch/rig.hpp"

namespace spindrift::test {
namespace {

using namespace switching;
using namespace wire;

class Multicast : public SwitchTest {
protected:
    /// Hosts 0 to 3 are members, and host 4 is not.
    static Settings rack() {
        Settings settings = rack_of(5);
        settings.groups = {group_of(4)};
        return laid_out(settings);
    }
};
ON_BOTH_LAYOUTS(Multicast);

FrameBytes bytes_of(const auto& header, std::size_t payload_length = 0) {
    FrameBytes bytes = pattern(sizeof header + payload_length);
    store(bytes.data(), header);
    return bytes;
}

Headers from_group(PortId to, std::uint8_t hop_limit) {
    Headers headers = to_group(to);
    std::swap(headers.source, headers.destination);
    std::swap(headers.source_mac, headers.destination_mac);
    headers.hop_limit = hop_limit;
    return headers;
}

FrameBytes send(const Headers& headers, Qpn qpn, std::uint32_t psn) {
    return roce_frame(headers, Bth::make(Opcode::send_only, qpn, Psn{psn}), pattern(1024));
}

FrameBytes request(std::uint32_t psn, PortId from = 0) {
    return send(to_group(from), group_qpn, psn);
}

Output copies(std::uint32_t psn, const std::vector<PortId>& ports = {1, 2, 3}) {
    Output output;
    for (const PortId port : ports) {
        output.push_back({port, send(from_group(port, 63), member_on(port).qpn, psn)});
    }
    return output;
}

/// To 0x40 bytes past the member's address. The default is a sender's view.
FrameBytes write(const Headers& headers, const GroupMember& to = {.qpn = group_qpn},
                 Opcode opcode = Opcode::write_only, std::uint32_t psn = 0) {
    return roce_frame(headers, Bth::make(opcode, to.qpn, Psn{psn}),
                      bytes_of(Reth{Be64{to.va + 0x40}, Be32{to.rkey}, Be32{1024}},
                               opcode == Opcode::write_only_immediate ? 1028 : 1024));
}

FrameBytes acknowledgement(const Headers& headers, Qpn qpn, std::uint32_t psn, Syndrome syndrome) {
    return roce_frame(headers, Bth::make(Opcode::acknowledge, qpn, Psn{psn}),
                      bytes_of(Aeth::make(syndrome, 0)));
}

Output answer(Rig& rig, PortId from, std::uint32_t psn, Syndrome syndrome = Syndrome::ack) {
    return rig.inject(from, acknowledgement(to_group(from), group_qpn, psn, syndrome));
}

Output told(std::uint32_t psn, Syndrome syndrome = Syndrome::ack) {
    return {{0, acknowledgement(from_group(0, 63), member_on(0).qpn, psn, syndrome)}};
}

void send_packets(Rig& rig, std::uint32_t count) {
    for (std::uint32_t psn = 0; psn < count; ++psn) {
        EXPECT_EQ(rig.inject(0, request(psn)), copies(psn));
    }
}

TEST_P(Multicast, EachMemberGetsAWriteFromItsOwnPeer) {
    Rig rig{rack()};
    std::uint32_t psn = 0;
    for (const Opcode opcode : {Opcode::write_only, Opcode::write_only_immediate, Opcode::write_first}) {
        Output expected;
        for (PortId port = 1; port <= 3; ++port) {
            expected.push_back({port, write(from_group(port, 63), member_on(port), opcode, psn)});
        }
        EXPECT_EQ(rig.inject(0, write(to_group(0), {.qpn = group_qpn}, opcode, psn++)), expected);
    }
}

TEST_P(Multicast, ACopyOverIpv6GetsItsMembersVlan) {
    Settings settings = rack();
    DeclaredGroup& group = settings.groups[0] = group_of(2);
    group.address = ip("2001:db8:9::1");
    group.members[0].address = ip("2001:db8::a");
    group.members[1].address = ip("2001:db8::b");
    Headers in = to_group(0, group.address);
    Headers out = from_group(1, 63);
    in.source = group.members[0].address;
    in.vlan = 7;
    out.source = group.address;
    out.destination = group.members[1].address;
    out.vlan = 9;
    Rig rig{settings};
    for (const auto& [port, known] : {std::pair{0, in}, std::pair{1, reversed(out)}}) {
        Headers asking = known;
        asking.destination = ip("2001:db8::1");
        rig.inject(static_cast<PortId>(port), neighbour_request(asking));
    }
    Output output = rig.inject(0, write(in));
    ASSERT_EQ(output.size(), 1);
    out.pcp = std::to_integer<std::uint8_t>(output[0].frame[14] >> 5);
    EXPECT_EQ(output, (Output{{1, write(out, group.members[1])}}));
}

TEST_P(Multicast, ACopyWaitsForItsMemberToAnswerArp) {
    Settings settings = rack();
    settings.neighbours.erase(settings.neighbours.begin() + 3);
    Rig rig{settings};
    Headers asking = from_group(3, 64);
    asking.source = ip("198.18.0.1");
    const Output output = rig.inject(0, request(0));
    EXPECT_EQ(std::ranges::count(output, Sent{3, neighbour_request(asking)}), 1);
    EXPECT_EQ(rig.inject(3, neighbour_reply(reversed(asking))), copies(0, {3}));
}

TEST_P(Multicast, TheGatewayAnswersArpForAGroupInItsSubnet) {
    Settings settings = rack();
    settings.groups[0].address = ip("198.18.0.200");
    Rig rig{settings};
    const Headers asking = to_group(1, ip("198.18.0.200"));
    const Output output = rig.inject(1, neighbour_request(asking));
    EXPECT_EQ(std::ranges::count(output, Sent{1, neighbour_reply(reversed(asking), true)}), 1);
}

TEST_P(Multicast, SharedCopiesEqualWholeOnesAndBothStayCorrupt) {
    Settings settings = rack();
    settings.ports[1].takes_segments = settings.ports[3].takes_segments = true;
    Rig rig{settings, {.spare_packets = 1024}};
    send_packets(rig, 2);
    EXPECT_EQ(rig.snapshot().counters.multicast_shared_copies, 4);

    // Each copy has the ICRC of the payload as it was sent, which no longer fits.
    FrameBytes corrupt = request(2);
    corrupt[500] ^= std::byte{1};
    Output expected = copies(2);
    for (Sent& sent : expected) {
        sent.frame[500] ^= std::byte{1};
    }
    EXPECT_EQ(rig.inject(0, corrupt), expected);
    EXPECT_EQ(rig.pool().in_use(), 0);
}

TEST_P(Multicast, AHeaderThatWasCorruptFailsItsIcrcThoughItIsRewritten) {
    Rig rig{rack()};
    FrameBytes corrupt = write(to_group(0));
    parsed(corrupt).extension<Reth>().rkey.set(1);
    Output output = rig.inject(0, corrupt);
    ASSERT_EQ(output.size(), 3);
    for (Sent& sent : output) {
        const Packet packet = to_packet(rig.pool(), sent.frame);
        Frame frame;
        packet.parse(frame);
        EXPECT_FALSE(is_intact(packet, frame));
        rig.pool().release(packet);
    }
}

TEST_P(Multicast, TheSourceHearsTheLeastAck) {
    Rig rig{rack()};
    send_packets(rig, 6);
    EXPECT_EQ(answer(rig, 1, 5), Output{});
    EXPECT_EQ(answer(rig, 2, 1), Output{});
    EXPECT_EQ(answer(rig, 3, 3), told(1));
    EXPECT_EQ(answer(rig, 2, 5), told(3));
    EXPECT_EQ(answer(rig, 3, 9), Output{}) << "it was never sent";
    EXPECT_EQ(answer(rig, 3, 5), told(5));
}

TEST_P(Multicast, ANakWaitsUntilTheOthersHaveAllBeforeIt) {
    for (const Syndrome nak : {Syndrome::sequence_error, rnr_nak(7), Syndrome::remote_access_error}) {
        Rig rig{rack()};
        send_packets(rig, 6);
        // A fatal one also brings a report at once.
        EXPECT_EQ(answer(rig, 1, 3, nak).size(), nak == Syndrome::remote_access_error ? 1 : 0);
        EXPECT_EQ(answer(rig, 2, 5), Output{});
        EXPECT_EQ(answer(rig, 3, 2), told(3, nak));
        EXPECT_EQ(answer(rig, 3, 3, Syndrome::sequence_error), Output{}) << "it would cost a second retry";
    }
}

FrameBytes marked_request(std::uint32_t psn, Attempt attempt) {
    return roce_frame(to_group(0), with_attempt(Bth::make(Opcode::send_only, group_qpn, Psn{psn}), attempt),
                      pattern(1024));
}

/// Of all packets up to 5, only these are missing.
FrameBytes report(const Headers& headers, Qpn qpn, const std::vector<std::uint32_t>& holes) {
    std::uint64_t arrived = ~std::uint64_t{0};
    std::uint64_t missing = 0;
    for (const std::uint32_t hole : holes) {
        arrived &= ~(std::uint64_t{1} << (5 - hole));
        missing |= std::uint64_t{1} << (hole - holes.front());
    }
    FrameBytes body = bytes_of(Aeth::make(Syndrome::sequence_error, 0), sizeof(SackEth));
    store(&body[sizeof(Aeth)], SackEth::make(Psn{5}, arrived, missing));
    return roce_frame(headers, Bth::make(Opcode::acknowledge, qpn, Psn{holes.front()}), body);
}

TEST_P(Multicast, ASelectiveSourceHearsOfEveryHoleAndEachRepairGoesOnlyToItsOwn) {
    Rig rig{rack()};
    for (std::uint32_t psn = 0; psn <= 5; ++psn) {
        EXPECT_EQ(rig.inject(0, marked_request(psn, Attempt::first)), copies(psn)) << "a member gets no mark";
    }
    EXPECT_EQ(rig.inject(1, report(to_group(1), group_qpn, {1, 4})), Output{});
    EXPECT_EQ(rig.inject(2, report(to_group(2), group_qpn, {3})), Output{});
    EXPECT_EQ(answer(rig, 3, 5), (Output{{0, report(from_group(0, 63), member_on(0).qpn, {1, 3, 4})}}));
    EXPECT_EQ(rig.inject(0, marked_request(3, Attempt::repair)), copies(3, {2}));
    EXPECT_EQ(rig.inject(0, marked_request(4, Attempt::repair)), copies(4, {1}));
    EXPECT_EQ(rig.inject(0, marked_request(4, Attempt::again)), copies(4, {1, 2}));
}

TEST_P(Multicast, ASourceThatGoesBackGetsOnePlainNakForAReport) {
    Rig rig{rack()};
    send_packets(rig, 6);
    answer(rig, 2, 5);
    answer(rig, 3, 5);
    EXPECT_EQ(rig.inject(1, report(to_group(1), group_qpn, {1})), told(1, Syndrome::sequence_error));
    EXPECT_EQ(rig.inject(1, report(to_group(1), group_qpn, {1})), Output{});
}

TEST_P(Multicast, AResendGoesOnlyWhereItIsLacked) {
    Rig rig{rack()};
    send_packets(rig, 3);
    answer(rig, 1, 2);
    answer(rig, 2, 1);
    EXPECT_EQ(answer(rig, 3, 1, Syndrome::sequence_error), told(1, Syndrome::sequence_error));
    EXPECT_EQ(rig.inject(0, request(1)), copies(1, {3}));
    EXPECT_EQ(rig.inject(0, request(2)), copies(2, {2, 3}));
    answer(rig, 2, 2);
    EXPECT_EQ(answer(rig, 3, 2), told(2));
    EXPECT_EQ(rig.snapshot().counters.multicast_resends_filtered, 3);
}

TEST_P(Multicast, ProgramsThatStartAgainAreNotAcknowledgedFromMemory) {
    // The first run ends well, or with a member that never answered.
    for (const PortId last_to_answer : {PortId{3}, PortId{2}}) {
        for (const Duration pause : {Duration{}, seconds(2)}) {
            Rig rig{rack()};
            send_packets(rig, 6);
            for (PortId port = 1; port <= last_to_answer; ++port) {
                answer(rig, port, 5);
            }
            rig.run_for(pause);

            send_packets(rig, 2);
            EXPECT_EQ(answer(rig, 3, 1), Output{});
            EXPECT_EQ(answer(rig, 2, 1), Output{});
            EXPECT_EQ(answer(rig, 1, 1), told(1));
        }
    }
}

TEST_P(Multicast, AfterTurnsOnlyASilentSecondTellsANewStartFromAResend) {
    Rig rig{rack()};
    send_packets(rig, 3);
    for (PortId port = 1; port <= 3; ++port) {
        answer(rig, port, 2);
    }
    Output second_turn = copies(3, {2, 3});
    second_turn.insert(second_turn.begin(), copies(0, {0}).front());
    EXPECT_EQ(rig.inject(1, request(0, 1)), second_turn);
    EXPECT_EQ(rig.inject(0, request(0)), told(2)) << "it has missed that ACK";

    rig.run_for(seconds(1));
    send_packets(rig, 1);
    answer(rig, 1, 0);
    EXPECT_EQ(answer(rig, 2, 0), Output{});
    EXPECT_EQ(answer(rig, 3, 0), told(0));
}

TEST_P(Multicast, OnlyResendsThatAreFarApartMakeAMemberSilent) {
    Rig rig{rack()};
    send_packets(rig, 2);
    answer(rig, 1, 1);
    answer(rig, 2, 1);
    answer(rig, 3, 0);
    for (int timeouts = 1; timeouts <= 4; ++timeouts) {
        rig.run_for(microseconds(50));
        rig.inject(0, std::vector(5, request(1)));
        EXPECT_EQ(rig.snapshot().counters.multicast_members_reported, timeouts / 4);
    }
}

TEST_P(Multicast, AMemberThatSendsOnlyCnpsIsNotSilent) {
    Rig rig{rack()};
    send_packets(rig, 2);
    answer(rig, 1, 1);
    answer(rig, 2, 1);
    answer(rig, 3, 0);
    for (int timeouts = 1; timeouts <= 7; ++timeouts) {
        rig.run_for(microseconds(50));
        rig.inject(0, request(1));
        rig.inject(3, roce_frame(to_group(3), Bth::make_cnp(group_qpn), FrameBytes(16)));
    }
    EXPECT_EQ(rig.snapshot().counters.multicast_members_reported, 0);
}

TEST_P(Multicast, AReadOrAnAtomicIsRefusedInItsTurn) {
    for (const auto& [opcode, length] :
         {std::pair{Opcode::read_request, 16U}, std::pair{Opcode::fetch_add, 28U},
          std::pair{Opcode::compare_swap, 28U}}) {
        Rig rig{rack()};
        send_packets(rig, 1);
        const FrameBytes refused =
            roce_frame(to_group(0), Bth::make(opcode, group_qpn, Psn{1}), pattern(length));
        EXPECT_EQ(rig.inject(0, refused), Output{});
        answer(rig, 1, 0);
        answer(rig, 2, 0);
        EXPECT_EQ(answer(rig, 3, 0), told(1, Syndrome::invalid_request));
        EXPECT_EQ(rig.inject(0, refused), told(1, Syndrome::invalid_request));
    }
}

TEST_P(Multicast, OnlyTheMostCongestedMembersCnpsPass) {
    Rig rig{rack()};
    send_packets(rig, 1);
    const auto notify = [&](PortId from) {
        return rig.inject(from, roce_frame(to_group(from), Bth::make_cnp(group_qpn), FrameBytes(16)));
    };
    const Output passed{{0, roce_frame(from_group(0, 63), Bth::make_cnp(member_on(0).qpn), FrameBytes(16))}};
    EXPECT_EQ(notify(1), passed);
    EXPECT_EQ(notify(1), passed);
    EXPECT_EQ(notify(2), Output{});
    rig.run_for(milliseconds(1));
    EXPECT_EQ(notify(2), passed);
    EXPECT_EQ(notify(1), Output{});
    EXPECT_EQ(rig.snapshot().counters.multicast_cnps_filtered, 2);
}

TEST_P(Multicast, AnOutsiderCanNeitherSendNorAcknowledge) {
    Rig rig{rack()};
    Headers as_member = to_group(3);
    Headers as_group = from_group(1, 64);
    as_member.source_mac = as_group.source_mac = mac(5);
    as_group.destination_mac = Settings{}.mac;
    EXPECT_EQ(
        rig.inject(4, {request(0, 4), send(as_member, group_qpn, 0), send(as_group, member_on(1).qpn, 0)}),
        Output{});
    send_packets(rig, 1);
    answer(rig, 1, 0);
    answer(rig, 2, 0);
    EXPECT_EQ(answer(rig, 4, 0), Output{});
    EXPECT_EQ(rig.inject(4, acknowledgement(as_member, group_qpn, 0, Syndrome::ack)), Output{});
    EXPECT_EQ(rig.drops(), (DropCounts{{"not_a_member", 5}}));
    EXPECT_EQ(answer(rig, 3, 0), told(0));
}

TEST_P(Multicast, StalledPortsPauseTheSourceAndNothingIsDropped) {
    constexpr PortId ports = 32;
    for (const PortId stalled : {PortId{1}, PortId{ports - 1}}) {
        Settings settings = rack_of(ports);
        settings.groups = {group_of(ports)};
        Rig rig{laid_out(settings)};
        for (PortId port = 1; port <= stalled; ++port) {
            rig.stall(port);
        }
        std::uint32_t psn = 0;
        Output output;
        while (psn < 20'000 && (output.empty() || output[0].port != 0)) {
            output = rig.inject(0, request(psn++));
        }
        ASSERT_TRUE(!output.empty() && output[0].port == 0 && PfcFrame::parse(output[0].frame));
        // What is on the cable by then.
        for (const std::uint32_t end = psn + 24; psn < end; ++psn) {
            rig.inject(0, request(psn));
        }
        EXPECT_EQ(rig.drops(), DropCounts{});
    }
}

TEST(MulticastTable, AThousandGroupsOn64PortsFitInTwoMebibytes) {
    const TableWeight weight = weigh_table(1000, 64);
    EXPECT_EQ(weight.groups, 1000);
    EXPECT_LE(weight.heap_bytes, mebibytes(2).count);
    EXPECT_LE(weight.counted_bytes, mebibytes(2).count);
    EXPECT_GE(weight.counted_bytes, weight.heap_bytes * 9 / 10);
}

}  // namespace
}  // namespace spindrift::test
