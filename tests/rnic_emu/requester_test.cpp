#include <gtest/gtest.h>

#include "tests/rnic_emu/support/script.hpp"

namespace spindrift::rnic {
namespace {

using test::Injected;
using Lines = std::vector<std::string>;
using Statuses = std::vector<Status>;
using wire::Opcode;
using wire::Syndrome;

Injected ack(std::uint32_t psn, Syndrome syndrome = Syndrome::ack) {
    return {.psn = psn, .syndrome = syndrome};
}

Injected nak(std::uint32_t psn) {
    return ack(psn, Syndrome::sequence_error);
}

struct Script : test::Script {
    using test::Script::Script;

    void post(Operation operation, std::uint32_t length, std::uint64_t offset = 0) {
        node.post({.operation = operation}, {node.sge(offset, length)});
    }
};

TEST(Requester, CutsAMessageAtTheMtuAndCompletesItOnItsLastAck) {
    Script script;
    script.node.post({.operation = Operation::write, .immediate = 7}, {script.node.sge(0, 513)});
    EXPECT_EQ(script.sent(), (Lines{"write_first 100", "write_middle 101", "write_last_immediate 102"}));
    script.inject({ack(101)});
    EXPECT_EQ(script.node.poll_statuses(), Statuses{});
    EXPECT_EQ(script.node.device.query_qp(script.node.qpn)->acknowledged_bytes, 512);
    script.inject({ack(102, Syndrome{0x00})});  // Mellanox's ACK: zero credits.
    EXPECT_EQ(script.node.poll_statuses(), Statuses{Status::success});
}

TEST(Requester, GoesBackToTheNakedPsnInMidMessage) {
    Script script{{.send_psn = Psn{0xfffffe}}};
    script.post(Operation::write, 1000);
    script.sent();
    script.inject({nak(0xffffff)});
    EXPECT_EQ(script.sent(), (Lines{"write_middle 16777215", "write_middle 0", "write_last 1"}));
    EXPECT_EQ(script.node.device.counters().retransmitted_packets, 3);
}

TEST(Requester, AnAckThatOvertakesTheResendsEndsThem) {
    Script script;
    script.post(Operation::send, 600);
    script.post(Operation::send, 8);
    script.sent();
    script.inject({nak(100), ack(102)});
    EXPECT_EQ(script.sent(), Lines{"send_only 103"});
}

TEST(Requester, BacksOffAndThenFailsAndFlushes) {
    Script script{{.retry_count = 3}};
    script.post(Operation::send, 8);
    script.node.post({.signalled = false});
    script.node.post_receive(1);
    for (const int timeout : {100, 200, 400, 400}) {
        EXPECT_EQ(script.sent(), (Lines{"send_only 100", "send_only 101"}));
        script.wait(microseconds(timeout - 1));
        EXPECT_EQ(script.sent(), Lines{});
        script.wait(microseconds(1));
    }
    EXPECT_EQ(script.sent(), Lines{});
    EXPECT_EQ(script.node.poll_statuses(),
              (Statuses{Status::retry_exceeded, Status::flushed, Status::flushed}));
    EXPECT_EQ(script.node.device.query_qp(script.node.qpn)->failure->psn, Psn{100});

    script.post(Operation::send, 8);
    EXPECT_EQ(script.node.poll_statuses(), Statuses{Status::flushed});
}

TEST(Requester, FailsWhenItsPortTakesNoMoreFrames) {
    for (const bool has_sent : {true, false}) {
        Script script;
        script.post(Operation::send, 8);
        if (has_sent) {
            script.sent();
        }
        for (int step = 0; step < 27; ++step) {
            EXPECT_EQ(script.node.poll_statuses(), Statuses{});
            script.wait(microseconds(100));
        }
        EXPECT_EQ(script.node.poll_statuses(), Statuses{Status::retry_exceeded});
    }
}

TEST(Requester, DoesNotTimeOutWhileItWaitsForASlowPort) {
    Script script{{}, {.rate = mbps(1)}};
    script.post(Operation::send, 2048);
    std::size_t packets = 0;
    for (int step = 0; step < 180; ++step) {
        packets += script.sent().size();
        script.wait(microseconds(100));
    }
    EXPECT_EQ(packets, 7);
    EXPECT_EQ(script.node.device.counters().timeouts, 0);
}

TEST(Requester, TheNakThatLinuxSendsBehindAnRnrNakNeitherCutsTheWaitNorUsesARetry) {
    Script script{{.retry_count = 0, .rnr_retry_count = 1}};
    script.post(Operation::send, 8);
    script.sent();
    script.inject({ack(100, wire::rnr_nak(12)), nak(100)});
    script.wait(microseconds(639));
    EXPECT_EQ(script.sent(), Lines{});
    script.wait(microseconds(1));
    EXPECT_EQ(script.sent(), Lines{"send_only 100"});
    script.inject({ack(100, wire::rnr_nak(12))});
    EXPECT_EQ(script.node.poll_statuses(), Statuses{Status::rnr_retry_exceeded});
}

TEST(Requester, AFatalNakCompletesWhatWasBeforeIt) {
    Script script;
    for (int i = 0; i < 3; ++i) {
        script.post(Operation::write, 8);
    }
    script.sent();
    script.inject({ack(101, Syndrome::remote_access_error)});
    EXPECT_EQ(script.node.poll_statuses(),
              (Statuses{Status::success, Status::remote_access_error, Status::flushed}));
}

TEST(Requester, IgnoresResponsesToWhatItNeverSent) {
    Script script;
    script.post(Operation::write, 8);
    script.inject({ack(100)});
    script.sent();
    script.inject({ack(101), ack(5000, Syndrome::invalid_request), ack(100, Syndrome{0x7f})});
    EXPECT_EQ(script.node.poll_statuses(), Statuses{});
    EXPECT_EQ(script.node.device.counters().senseless_responses, 4);
}

TEST(Requester, AsksOnceForTheRestOfAReadAndTakesLinuxsMiddle) {
    Script script;
    script.post(Operation::read, 1000);
    EXPECT_EQ(script.sent(), Lines{"read 100 of 1000 at 0"});
    script.inject({{Opcode::read_response_first, 100, 256}, {Opcode::read_response_middle, 102, 256}});
    EXPECT_EQ(script.sent(), Lines{"read 101 of 744 at 256"});
    script.inject({{Opcode::read_response_last, 103, 232}});
    EXPECT_EQ(script.sent(), Lines{});
    script.inject({{Opcode::read_response_middle, 101, 256},
                   {Opcode::read_response_middle, 102, 256},
                   {Opcode::read_response_last, 103, 232}});
    EXPECT_EQ(script.node.poll_statuses(), Statuses{Status::success});
    EXPECT_EQ(std::ranges::count(script.node.bytes(0, 1000), Script::fill), 1000);
}

TEST(Requester, AnAckBeyondAReadDoesNotCompleteIt) {
    Script script;
    script.post(Operation::read, 8);
    script.post(Operation::write, 8);
    script.sent();
    script.inject({ack(101)});
    EXPECT_EQ(script.node.poll_statuses(), Statuses{});
    EXPECT_EQ(script.sent(), (Lines{"read 100 of 8 at 0", "write_only 101"}));
}

TEST(Requester, AResponseThatDoesNotFitItsRequestWritesNothing) {
    for (const Operation operation : {Operation::read, Operation::write, Operation::fetch_add}) {
        Script script;
        const auto before = script.node.memory.bytes;
        script.post(operation, 8);
        script.sent();
        script.inject({{Opcode::read_response_only, 100, operation == Operation::read ? 12U : 8U}});
        EXPECT_EQ(script.node.poll_statuses(), Statuses{Status::bad_response});
        EXPECT_EQ(script.node.memory.bytes, before);
    }
}

TEST(Requester, AFenceAndTheReadDepthHoldRequestsBack) {
    Script script{{.reads = 1}};
    script.post(Operation::read, 8);
    script.post(Operation::fetch_add, 8);
    script.node.post({.fenced = true});
    EXPECT_EQ(script.sent(), Lines{"read 100 of 8 at 0"});
    script.inject({{Opcode::read_response_only, 100, 8}});
    EXPECT_EQ(script.sent(), Lines{"fetch_add 101"});
    script.inject({{.opcode = Opcode::atomic_acknowledge, .psn = 101, .operand = 0x0102}});
    EXPECT_EQ(script.sent(), Lines{"send_only 102"});
    EXPECT_EQ(wire::load<std::uint64_t>(script.node.memory.bytes.data()), 0x0102);
}

TEST(Requester, AFullWindowHasAlwaysAskedForAnAck) {
    for (const std::uint32_t window : {1, 2, 3, 7, 200}) {
        test::NodeOptions options;
        options.rnic.window = window;
        Script script{{}, options};
        script.post(Operation::write, 65536);
        auto frames = script.sent_frames();
        EXPECT_EQ(frames.size(), window);
        EXPECT_TRUE(
            std::ranges::any_of(frames, [](auto& bytes) { return test::parsed(bytes).bth().ack_request(); }));
    }
}

TEST(Requester, ABadLocalBufferFailsItsRequestAfterThoseBeforeIt) {
    for (const bool key_is_bad : {true, false}) {
        Script script;
        script.node.memory.hole_begin = 300;
        script.node.memory.hole_end = 301;
        script.post(Operation::write, 8);
        script.node.post({}, {{296, 8, key_is_bad ? 12345 : script.node.key}});
        script.post(Operation::write, 8);
        EXPECT_EQ(script.sent(), Lines{"write_only 100"});
        EXPECT_EQ(script.node.poll_statuses(), Statuses{});
        script.inject({ack(100)});
        EXPECT_EQ(script.node.poll_statuses(),
                  (Statuses{Status::success, Status::local_protection_error, Status::flushed}));
        EXPECT_EQ(script.pool.in_use(), 0);
    }
}

TEST(Requester, AnUnsignalledReadThatMemoryRefusesStillReports) {
    Script script;
    script.node.memory.hole_end = 1;
    script.node.post({.operation = Operation::read, .signalled = false}, {script.node.sge(0, 8)});
    script.post(Operation::write, 8, 64);
    script.sent();
    script.inject({{Opcode::read_response_only, 100, 8}, ack(101)});
    EXPECT_EQ(script.node.poll_statuses(), (Statuses{Status::local_protection_error, Status::flushed}));
}

TEST(Requester, ServesQpsOnePacketEachInTurn) {
    Script script;
    script.post(Operation::write, 600);
    script.node.qpn = script.node.create_qp();
    script.node.connect(script.node.qpn, 5, {.send_psn = Psn{500}});
    script.post(Operation::send, 300);
    EXPECT_EQ(script.sent(), (Lines{"write_first 100", "send_first 500", "write_middle 101", "send_last 501",
                                    "write_last 102"}));
}

TEST(Requester, TakesBackOnlyWhatHasNotBegun) {
    test::NodeOptions options;
    options.rnic.window = 1;
    Script script{{}, options};
    script.post(Operation::write, 300);
    script.post(Operation::write, 300);
    script.sent();
    EXPECT_EQ(script.node.device.withdraw_unsent(script.node.qpn), 1);
    script.post(Operation::send, 8);
    script.inject({ack(100)});
    EXPECT_EQ(script.sent(), Lines{"write_last 101"});
    script.inject({ack(101)});
    EXPECT_EQ(script.sent(), Lines{"send_only 102"});
}

}  // namespace
}  // namespace spindrift::rnic
