// The selective schemes, packet by packet. The MTU is 256, and PSNs start at 100.
#include <gtest/gtest.h>

#include "common/wire/group_message.hpp"
#include "rnic_emu/recovery/schemes/fasr/fasr.hpp"
#include "rnic_emu/recovery/schemes/irn.hpp"
#include "rnic_emu/recovery/schemes/nic_sr.hpp"
#include "tests/rnic_emu/support/script.hpp"

namespace spindrift::rnic {
namespace {

using recovery::Fasr;
using recovery::Irn;
using test::Injected;
using Lines = std::vector<std::string>;
using wire::Attempt;
using wire::Opcode;
using wire::Syndrome;

constexpr std::uint32_t mtu = 256;

Settings with(const std::string& scheme) {
    return {.ack_every = 1000,
            .window = 0,
            .ack_timeout = milliseconds(10),
            .recovery = scheme,
            .round_trip = microseconds(5)};
}

struct Script : test::Script {
    explicit Script(const Settings& settings) : test::Script({}, {.rnic = settings}) {}

    Lines post(Operation operation, std::uint32_t packets) {
        node.post({.operation = operation}, {node.sge(0, packets * mtu)});
        return sent();
    }
    Lines answer(const std::vector<Injected>& burst) {
        inject(burst);
        return sent();
    }
    bool has_packet(std::uint32_t index) {
        return std::ranges::count(node.bytes(std::uint64_t{index} * mtu, mtu), fill) == mtu;
    }
    Counters counters() const { return node.device.counters(); }
};

/// A packet of one WRITE of eight.
Injected write(std::uint32_t psn) {
    const Opcode opcode = wire::segment_opcode(Opcode::write_first, psn == 100, psn == 107, false);
    return {.opcode = opcode, .psn = psn, .length = mtu, .dma_length = 8 * mtu};
}

Injected response(std::uint32_t psn) {
    return {.opcode = Opcode::read_response_middle, .psn = psn, .length = mtu};
}

Injected nak(std::uint32_t psn) {
    return {.psn = psn, .syndrome = Syndrome::sequence_error};
}

Injected sack(std::uint32_t psn, std::uint32_t newest, std::uint64_t arrived, std::uint64_t missing = 1) {
    return {.psn = psn,
            .syndrome = Syndrome::sequence_error,
            .sack = wire::SackEth::make(Psn{newest}, arrived, missing)};
}

TEST(NicSr, NaksEachExpectedPsnOnceAndOnlyWhenALaterPacketComes) {
    Script script{with("nic-sr")};
    EXPECT_EQ(script.answer({write(100), write(102)}), Lines{"nak 0x60 101"});
    EXPECT_EQ(script.answer({write(104)}), Lines{});
    EXPECT_EQ(script.answer({write(101)}), Lines{"ack 102"});
    EXPECT_EQ(script.answer({write(107)}), Lines{"nak 0x60 103"});
    EXPECT_TRUE(script.has_packet(7) && !script.has_packet(3));
    EXPECT_EQ(script.answer({write(103), write(105), write(106)}), Lines{"ack 107"});
    EXPECT_EQ(script.counters().received_bytes, 8 * mtu);
}

TEST(Repairs, ARequestThatOneHasFailedFailsThoughAnAckCoversIt) {
    Script script{with("irn")};
    const Key key = *script.node.device.register_memory({.pd = script.node.pd, .length = mtu});
    script.post(Operation::write, 1);
    script.node.post({.operation = Operation::write}, {{0, mtu, key}});
    script.post(Operation::write, 1);
    script.post(Operation::write, 1);
    script.node.device.deregister_memory(key);
    EXPECT_EQ(script.answer({sack(100, 102, 0b1, 0b11)}), Lines{"write_only 100"});

    script.inject({{.psn = 103}});
    EXPECT_EQ(script.node.poll_statuses(), (std::vector{Status::success, Status::local_protection_error,
                                                        Status::flushed, Status::flushed}));
}

TEST(NicSr, ResendsTheOnePacketAndSlowsDown) {
    Script script{with("nic-sr")};
    script.post(Operation::write, 8);
    EXPECT_EQ(script.answer({nak(103)}), Lines{"write_middle 103"});
    EXPECT_EQ(script.post(Operation::write, 1), Lines{});
    script.wait(microseconds(1));
    EXPECT_EQ(script.sent(), Lines{"write_only 108"});
}

TEST(Irn, ReportsOnlyItsTriggersAndNeedsATimeoutForALostResend) {
    Script receiver{with("irn")};
    EXPECT_EQ(receiver.answer({write(100), write(102)}), Lines{"sack 101 newest 102 arrived 1 missing 0"});
    EXPECT_EQ(receiver.answer({write(104)}), Lines{"sack 101 newest 104 arrived 1 missing 0"});

    Script sender{with("irn")};
    sender.post(Operation::write, 8);
    EXPECT_EQ(sender.answer({sack(101, 102, 1, 0)}), Lines{"write_middle 101"});
    EXPECT_EQ(sender.answer({sack(101, 104, 1, 0)}), Lines{"write_middle 103"});
    sender.wait(microseconds(100));
    EXPECT_EQ(sender.sent(), Lines{});
    sender.wait(microseconds(220));
    EXPECT_EQ(sender.sent(), (Lines{"write_middle 101", "write_middle 103"}));
    EXPECT_EQ(sender.counters().timeouts, 1);
}

TEST(Irn, KeepsOneBdpInFlightAndTimesOutSoonerWithFewPackets) {
    Script script{with("irn")};
    EXPECT_EQ(script.post(Operation::write, 66).size(), 64);
    EXPECT_EQ(script.answer({{.psn = 163}}).size(), 2);
    script.wait(microseconds(100));
    EXPECT_EQ(script.sent(), Lines{"write_middle 164"});
}

TEST(Fasr, PlacesMiddlePacketsAtOnceAndTheLastOneLast) {
    Script script{with("fasr")};
    EXPECT_EQ(script.answer({write(100), write(102), write(104), write(105), write(106), write(107)}),
              Lines{"sack 101 newest 107 arrived 101111 missing 101"});
    EXPECT_TRUE(script.has_packet(6) && !script.has_packet(7));
    EXPECT_EQ(script.answer({write(103)}), Lines{"sack 101 newest 107 arrived 111111 missing 1"});
    EXPECT_FALSE(script.has_packet(7));
    EXPECT_EQ(script.answer({write(101)}), Lines{"ack 107"});
    EXPECT_TRUE(script.has_packet(7));
    EXPECT_EQ(script.counters().reorder_peak_bytes, mtu + 58);
    EXPECT_EQ(script.counters().recovery_gaps_open, 0);
}

TEST(Fasr, FindsALostResendWhenALaterPacketArrives) {
    Script script{with("fasr")};
    script.post(Operation::write, 8);
    EXPECT_EQ(script.answer({sack(101, 104, 0b101)}), (Lines{"write_middle 101", "write_middle 103"}));
    EXPECT_EQ(script.answer({sack(101, 107, 0b111111)}), Lines{});
    EXPECT_EQ(script.post(Operation::write, 2).size(), 2);
    EXPECT_EQ(script.answer({sack(101, 108, 0b1111111)}), Lines{"write_middle 101"});
    EXPECT_EQ(script.answer({sack(101, 109, 0b11111111)}), Lines{});
    EXPECT_EQ(script.counters().timeouts + script.counters().tail_probes, 0);
}

TEST(Fasr, ProbesATailOnlyOnceItHasSeenALoss) {
    Script script{with("fasr")};
    script.post(Operation::write, 4);
    script.wait(microseconds(40));
    EXPECT_EQ(script.sent(), Lines{});
    EXPECT_EQ(script.answer({sack(101, 102, 1)}), Lines{"write_middle 101"});
    script.inject({{.psn = 102}});
    script.wait(microseconds(40));
    EXPECT_EQ(script.sent(), Lines{"write_last 103"});
}

TEST(Fasr, MarksWhyEachRequestIsSentAndNoOtherSchemeDoes) {
    for (const std::string scheme : {"nic-sr", "irn", "fasr"}) {
        Script script{with(scheme)};
        const auto next_attempt = [&] {
            test::FrameBytes frame = script.sent_frames().at(0);
            return attempt_of(test::parsed(frame).bth());
        };
        const auto marked = [&](Attempt attempt) { return scheme == "fasr" ? attempt : Attempt::unmarked; };
        script.node.post({.operation = Operation::write}, {script.node.sge(0, 4 * mtu)});
        EXPECT_EQ(next_attempt(), marked(Attempt::first));
        script.inject({scheme == "nic-sr" ? nak(101) : sack(101, 102, 1)});
        EXPECT_EQ(next_attempt(), marked(Attempt::repair));
        script.inject({nak(102)});
        script.wait(microseconds(10));
        EXPECT_EQ(next_attempt(), marked(Attempt::again));
    }
}

Injected write(std::uint32_t psn, Attempt attempt) {
    Injected packet = write(psn);
    packet.attempt = attempt;
    return packet;
}

TEST(Fasr, WaitsBeforeItReportsOnceAPacketHasComeLate) {
    Script script{with("fasr")};
    EXPECT_EQ(script.answer({write(100), write(102)}), Lines{"sack 101 newest 102 arrived 1 missing 1"});
    EXPECT_EQ(script.answer({write(101, Attempt::first)}), Lines{"ack 102"});

    EXPECT_EQ(script.answer({write(104)}), Lines{});
    script.wait(microseconds(1));
    EXPECT_EQ(script.answer({write(103, Attempt::first)}), Lines{"ack 104"});

    EXPECT_EQ(script.answer({write(106)}), Lines{});
    script.wait(nanoseconds(1249));
    EXPECT_EQ(script.sent(), Lines{});
    script.wait(nanoseconds(1));
    const Lines report = script.sent();
    EXPECT_TRUE(report.size() == 1 && report[0].starts_with("sack 105 newest 106"));
}

TEST(Fasr, ForgetsItsWaitAtALossLongAfterTheLastLatePacket) {
    Script script{with("fasr")};
    script.answer({write(100), write(102), write(101, Attempt::first)});
    script.wait(milliseconds(1));
    EXPECT_EQ(script.answer({write(104)}), Lines{});
    script.answer({write(103, Attempt::repair)});
    EXPECT_EQ(script.answer({write(106)}), Lines{"sack 105 newest 106 arrived 1 missing 1"});
}

TEST(Fasr, NeverWaitsOnAGroupsQp) {
    Script script{with("fasr")};
    script.answer({write(100), write(102), write(101, Attempt::first)});
    script.node.qpn = script.node.create_qp();
    script.node.connect(script.node.qpn, wire::group_qpn);
    EXPECT_EQ(script.answer({write(100), write(102)}), Lines{"sack 101 newest 102 arrived 1 missing 1"});
    EXPECT_GT(script.counters().recovery_pool_bytes, 0);
}

TEST(Fasr, LearnsNoWaitFromAResendOrWhenThatIsTurnedOff) {
    for (const Attempt filler : {Attempt::repair, Attempt::again, Attempt::first}) {
        Settings settings = with("fasr");
        if (filler == Attempt::first) {
            settings.schemes.of<Fasr::Settings>().max_reorder_wait = Duration{};
        }
        Script script{settings};
        script.answer({write(100), write(102)});
        script.answer({write(101, filler)});
        EXPECT_EQ(script.answer({write(104)}), Lines{"sack 103 newest 104 arrived 1 missing 1"});
    }
}

TEST(Fasr, GoesBackNWithoutARecordOrABlock) {
    Settings settings = with("fasr");
    settings.schemes.of<Fasr::Settings>().blocks = 0;
    Script receiver{settings};
    EXPECT_EQ(receiver.answer({write(100), write(102), write(104), write(105)}), Lines{"nak 0x60 101"});
    EXPECT_EQ(receiver.counters().recovery_pool_exhausted, 1);

    settings.schemes.of<Fasr::Settings>().records = 0;
    Script sender{settings};
    sender.post(Operation::write, 4);
    EXPECT_EQ(sender.answer({sack(101, 102, 1), sack(101, 103, 3)}),
              (Lines{"write_middle 101", "write_middle 102", "write_last 103"}));
}

TEST(Fasr, GoesBackNWhenTheReorderBufferIsFull) {
    Settings settings = with("fasr");
    settings.reorder_packets = 4;
    Script script{settings};
    EXPECT_EQ(script.answer({write(101), write(102), write(103)}), Lines{"nak 0x60 100"});
    EXPECT_EQ(script.pool.in_use(), 0);
}

TEST(Fasr, TakesARecordFromAQpWhosePeerHasGoneSilent) {
    Settings settings = with("fasr");
    settings.schemes.of<Fasr::Settings>().records = 1;
    Script script{settings};
    script.answer({write(100), write(102)});
    script.node.qpn = script.node.create_qp();
    script.node.connect(script.node.qpn, Script::peer_qpn);
    script.wait(milliseconds(20));
    EXPECT_EQ(script.answer({write(100), write(102)}), Lines{"nak 0x60 101"});
    EXPECT_EQ(script.answer({write(101), write(103)}), Lines{"sack 102 newest 103 arrived 1 missing 1"});
    EXPECT_EQ(script.counters().recovery_records_reclaimed, 1);
}

TEST(Recovery, CopiesOfANakDoNotUseUpTheRetries) {
    Script script{with("gbn")};
    script.post(Operation::write, 3);
    EXPECT_EQ(script.answer(std::vector(10, nak(101))), (Lines{"write_middle 101", "write_last 102"}));
}

TEST(Recovery, SenselessReportsAreCountedAndChangeNothing) {
    for (const std::string scheme : {"gbn", "nic-sr", "irn", "fasr"}) {
        Script script{with(scheme)};
        script.post(Operation::write, 8);
        Injected odd_length = nak(101);
        odd_length.length = 8;
        EXPECT_EQ(script.answer({sack(101, 108, 1), sack(101, 101, 1), sack(101, 90, 1), sack(101, 103, 2),
                                 sack(108, 109, 1), odd_length}),
                  Lines{});
        EXPECT_EQ(script.counters().senseless_responses, 6);
        EXPECT_EQ(script.node.device.query_qp(script.node.qpn)->acknowledged_bytes, 0);
    }
}

TEST(Recovery, OnlyTheLostResponsesOfAReadAreFetchedAgain) {
    for (const std::string scheme : {"nic-sr", "irn", "fasr"}) {
        Script script{with(scheme)};
        script.post(Operation::read, 6);
        EXPECT_EQ(script.answer({response(100), response(103), response(105)}),
                  (Lines{"read 101 of 512 at 256", "read 104 of 256 at 1024"}));
        EXPECT_TRUE(script.has_packet(3) && !script.has_packet(5));
        EXPECT_EQ(script.answer({response(101), response(102), response(104)}), Lines{});
        EXPECT_EQ(script.node.poll_statuses(), std::vector{Status::success});
    }
}

TEST(Recovery, AReadThatIsAskedForAgainGoesFirstAndNothingQueuedIsSentTwice) {
    Script script{with("fasr")};
    const auto read = [](std::uint32_t psn, std::uint32_t packets) {
        return Injected{.opcode = Opcode::read_request, .psn = psn, .dma_length = packets * mtu};
    };
    script.answer({read(100, 3)});
    EXPECT_EQ(script.answer({read(103, 2), read(101, 1), read(103, 2), read(101, 2)}),
              (Lines{"response_only 101", "response_only 102", "response_first 103", "response_last 104"}));
}

TEST(Recovery, EarlyPacketsOfOneQpGetHalfOfTheReorderBufferAndLeaveWithIt) {
    Settings settings = with("irn");
    settings.reorder_packets = 4;
    Script script{settings};
    EXPECT_EQ(script.answer({write(101), write(102), write(103)}),
              Lines{"sack 100 newest 102 arrived 11 missing 0"});
    EXPECT_EQ(script.counters().reorder_buffer_full, 1);
    EXPECT_EQ(script.pool.in_use(), 2);
    script.node.device.destroy_qp(script.node.qpn);
    EXPECT_EQ(script.pool.in_use() + script.counters().recovery_gaps_open, 0);
}

TEST(Recovery, AQpThatIsNotOnTheChipStallsItsPipeline) {
    Settings settings = with("gbn");
    settings.on_chip_memory = settings.qp_context;
    Script script{settings};
    script.node.connect(script.node.create_qp(), Script::peer_qpn);
    EXPECT_EQ(script.post(Operation::write, 3).size(), 1);
    script.wait(settings.pcie_round_trip);
    EXPECT_EQ(script.sent().size(), 2);
    EXPECT_EQ(script.counters().pcie_misses, 1);
}

TEST(Recovery, BitmapsInTheHostLeaveTheChipAndCostAReadForEachHole) {
    Settings settings = with("irn");
    const Counters on_chip = Script{settings}.counters();
    settings.schemes.of<Irn::Settings>().bitmaps = Irn::Place::host;
    Script script{settings};
    EXPECT_EQ(script.counters().recovery_host_bytes, 4 * 64 / 8);
    EXPECT_EQ(script.counters().recovery_state_bytes, on_chip.recovery_state_bytes - 4 * 64 / 8);
    script.answer({write(100), write(102), write(103), write(101)});
    EXPECT_EQ(script.counters().pcie_misses, 1);
}

}  // namespace
}  // namespace spindrift::rnic
