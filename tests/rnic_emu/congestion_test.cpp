#include <cmath>

#include <gtest/gtest.h>

#include "common/wire/icrc.hpp"
#include "rnic_emu/congestion/plugin.hpp"
#include "rnic_emu/congestion/schemes/dcqcn.hpp"
#include "tests/rnic_emu/support/pair.hpp"
#include "tests/rnic_emu/support/script.hpp"

namespace spindrift::rnic {
namespace {

using congestion::Dcqcn;
using test::Script;
using Lines = std::vector<std::string>;

Time at(std::int64_t us) {
    return Time{} + microseconds(us);
}

double gbps_at(const Dcqcn& dcqcn, Dcqcn::State& state, std::int64_t us) {
    return dcqcn.rate(state, at(us)).value().bits_per_second / 1e9;
}

TEST(Dcqcn, CutsThenRecoversFastThenAddsThenAddsMore) {
    const Dcqcn dcqcn{{.preset = Dcqcn::Preset::conweave, .g = 0}, {gbps(100)}};
    Dcqcn::State state;
    dcqcn.on_cnp(state, at(0));
    dcqcn.on_cnp(state, at(1));
    EXPECT_EQ(gbps_at(dcqcn, state, 3), 50);
    EXPECT_EQ(gbps_at(dcqcn, state, 4), 25);
    // No increase had run between those cuts, so the target is still the line rate.
    EXPECT_EQ(gbps_at(dcqcn, state, 304), 62.5);
    dcqcn.on_cnp(state, at(400));
    EXPECT_EQ(gbps_at(dcqcn, state, 699), 31.25);
    EXPECT_EQ(gbps_at(dcqcn, state, 700), 46.875);
    EXPECT_DOUBLE_EQ(gbps_at(dcqcn, state, 1000), (46.875 + 62.54) / 2);
    EXPECT_DOUBLE_EQ(gbps_at(dcqcn, state, 1300), ((46.875 + 62.54) / 2 + 62.64) / 2);
    EXPECT_EQ(dcqcn.rate(state, at(1'000'000)), std::nullopt);
}

TEST(Dcqcn, AlphaDecaysWhileNoCnpComes) {
    const Dcqcn dcqcn{{.preset = Dcqcn::Preset::hpcc}, {gbps(100)}};
    Dcqcn::State state;
    dcqcn.on_cnp(state, at(0));
    dcqcn.on_cnp(state, at(200));
    EXPECT_NEAR(gbps_at(dcqcn, state, 200), 50 * (1 - std::pow(255.0 / 256, 199) / 2), 1e-9);
}

TEST(Dcqcn, ThePresetsFloorFollowsTheLinkRate) {
    const Dcqcn dcqcn{{.preset = Dcqcn::Preset::hpcc}, {gbps(10)}};
    Dcqcn::State state;
    for (int us = 0; us < 200; us += 4) {
        dcqcn.on_cnp(state, at(us));
    }
    EXPECT_DOUBLE_EQ(gbps_at(dcqcn, state, 200), 0.1);
}

test::FrameBytes marked(const Script& script, const test::Injected& packet) {
    test::FrameBytes bytes = script.build(packet);
    test::parsed(bytes).set_traffic_class(wire::traffic_class(26, wire::Ecn::ce));
    return bytes;
}

TEST(Cnp, AMarkedPacketGetsOneAtMostEveryFourMicroseconds) {
    Script script;
    const auto write = [&](std::uint32_t psn) {
        return marked(script, {.opcode = wire::Opcode::write_only, .psn = psn});
    };
    script.inject_frames({write(100), write(101), marked(script, {.psn = 99})});
    auto frames = script.sent_frames();
    ASSERT_EQ(frames.size(), 1);
    const wire::Frame cnp = test::parsed(frames[0]);
    EXPECT_EQ(frames[0].size(), 74);
    EXPECT_EQ(cnp.dscp(), 48);
    EXPECT_EQ(cnp.bth().opcode, wire::Opcode::cnp);
    EXPECT_EQ(cnp.bth().destination_qpn(), Script::peer_qpn);
    EXPECT_TRUE(wire::icrc_is_valid(cnp));

    script.wait(microseconds(4));
    script.inject_frames({write(102)});
    EXPECT_EQ(script.node.device.counters().cnps_sent, 2);
    EXPECT_EQ(script.node.device.counters().ecn_marked_packets, 3);
}

TEST(Cnp, HalvesTheRateOfItsQpUnlessCongestionControlIsOff) {
    for (const bool is_on : {true, false}) {
        test::NodeOptions options{.rate = gbps(8)};
        options.rnic.congestion_control = is_on ? "dcqcn" : "none";
        Script script{{}, options};
        script.node.post({}, {script.node.sge(0, 65536)});
        script.inject({{.opcode = wire::Opcode::cnp}});
        std::size_t packets = 0;
        for (int step = 0; step < 33'800; ++step) {  // A packet takes 338 ns.
            packets += script.sent_frames().size();
            script.wait(nanoseconds(1));
        }
        EXPECT_EQ(packets, is_on ? 50 : 100);
    }
}

/// Keeps to a fixed window and rate, and writes down what it hears.
struct Listener {
    static constexpr std::string_view name = "listener";

    struct Heard {
        std::vector<congestion::Sent> sent;
        std::vector<congestion::Acked> acked;
        std::vector<congestion::Lost> lost;
    };
    struct Settings {
        static constexpr std::string_view help = "For tests.";

        /// Tests that try every scheme do not listen.
        static inline Heard unheard;

        Heard* heard = &unheard;
        double window = 1e9;
        std::optional<congestion::Pace> pace;

        friend void describe(config::Section& /*section*/, Settings& /*settings*/) {}
    };
    struct State {};

    void on_sent(State& /*state*/, const congestion::Sent& sent) const {
        settings.heard->sent.push_back(sent);
    }
    void on_acked(State& /*state*/, const congestion::Acked& acked) const {
        settings.heard->acked.push_back(acked);
    }
    void on_lost(State& /*state*/, const congestion::Lost& lost) const {
        settings.heard->lost.push_back(lost);
    }
    double window(State& /*state*/) const { return settings.window; }
    std::optional<congestion::Pace> rate(State& /*state*/, Time /*now*/) const { return settings.pace; }

    Settings settings;
};

class Events : public testing::Test {
protected:
    static void SetUpTestSuite() { scheme::enlist<Listener>(); }

    /// A message of packets of 256 bytes.
    void write(std::uint32_t packets, Listener::Settings settings = {},
               Operation operation = Operation::write) {
        test::NodeOptions options;
        options.rnic.ack_every = 1;
        options.rnic.recovery = recovery;
        options.rnic.congestion_control = Listener::name;
        settings.heard = &heard;
        options.rnic.schemes.of<Listener::Settings>() = settings;
        pair.emplace(options).connect({.peer_has_receipts = true});
        pair->link.filter = filter;
        pair->a.post({.operation = operation, .rkey = pair->b.key}, {pair->a.sge(0, packets * 256)});
        ASSERT_TRUE(
            pair->link.run_until([&] { return pair->a.poll_statuses() == std::vector{Status::success}; }));
    }

    std::string recovery = "gbn";
    Listener::Heard heard;
    std::function<bool(int, const wire::Frame&)> filter;
    std::optional<test::Pair> pair;
};

TEST_F(Events, AWindowLetsSoManyBytesOutInEachRoundTrip) {
    write(40, {.window = 4 * 256});
    EXPECT_EQ(pair->link.now(), at(20));
    ASSERT_EQ(heard.sent.size(), 40);
    std::uint64_t bytes = 0;
    for (const congestion::Acked& acked : heard.acked) {
        bytes += acked.bytes;
        EXPECT_EQ(acked.rtt, microseconds(2));
        EXPECT_LT(acked.bytes_in_flight, 4 * 256);
    }
    EXPECT_EQ(bytes, 40 * 256);
    EXPECT_EQ(std::ranges::count_if(heard.acked, &congestion::Acked::ends_round), 10);
}

TEST_F(Events, AResponderHoldsReadResponsesToItsWindow) {
    write(40, {.window = 4 * 256}, Operation::read);
    EXPECT_EQ(pair->link.now(), at(20));
    pair->settle();
    EXPECT_EQ(std::ranges::count(heard.acked, 256, &congestion::Acked::bytes), 40);
}

TEST_F(Events, AWindowOfNothingStillLetsOnePacketOut) {
    write(5, {.window = 0});
    EXPECT_EQ(pair->link.now(), at(10));
}

TEST_F(Events, ARateSpacesThePackets) {
    write(11, {.pace = congestion::Pace{338e6}});  // A middle packet takes 338 bytes of the link.
    EXPECT_EQ(heard.sent.at(10).now - heard.sent.at(1).now, microseconds(72));
}

TEST_F(Events, TheReceiverEchoesAMarkInItsReceiptAndSendsNoCnp) {
    filter = [](int side, wire::Frame frame) {
        if (side == 0 && frame.bth().psn() == wire::Psn{102}) {
            frame.set_traffic_class(wire::traffic_class(26, wire::Ecn::ce));
        }
        return true;
    };
    write(5, {.window = 256});
    std::vector<bool> marks;
    std::ranges::transform(heard.acked, std::back_inserter(marks), &congestion::Acked::is_marked);
    EXPECT_EQ(marks, (std::vector{false, false, true, false, false}));
    EXPECT_EQ(pair->b.device.counters().cnps_sent, 0);
}

TEST_F(Events, ALossIsHeardOfAndItsResendsAreTimedByThemselves) {
    for (const auto& [psn, cause] :
         {std::pair{101U, congestion::Lost::Cause::nak}, {103U, congestion::Lost::Cause::timeout}}) {
        heard = {};
        filter = [lost = std::optional{wire::Psn{psn}}](int side, const wire::Frame& frame) mutable {
            return side == 1 || frame.bth().psn() != lost || !std::exchange(lost, {});
        };
        write(4);
        ASSERT_EQ(heard.lost.size(), 1);
        EXPECT_EQ(heard.lost[0].cause, cause);
        // With receipts, only the end of this message asks for an ACK.
        EXPECT_EQ(std::ranges::count_if(heard.sent, &congestion::Sent::is_resend), psn == 101 ? 3 : 4);
        EXPECT_EQ(heard.acked.back().rtt, microseconds(2));
        EXPECT_EQ(heard.acked.back().bytes_in_flight, 0);
    }
}

TEST_F(Events, OneLossIsHeardOfOnceUnderEveryRecoveryScheme) {
    for (const std::string& each : recovery::kinds().names()) {
        heard = {};
        recovery = each;
        filter = [is_lost = false](int side, const wire::Frame& frame) mutable {
            return side == 1 || frame.bth().psn() != wire::Psn{103} || std::exchange(is_lost, true);
        };
        write(60, {.pace = congestion::Pace{20e9}});
        EXPECT_EQ(heard.lost.size(), 1) << each;
    }
}

/// Both ends have HPCC unless `peer_control` says otherwise, and no CM has told them of each other.
Counters exchange_without_cm(std::string_view peer_control, std::vector<test::FrameBytes>& frames) {
    test::NodeOptions options;
    options.rnic.congestion_control = "hpcc";
    test::NodeOptions peer;
    peer.rnic.congestion_control = peer_control;
    test::Pair pair{options, 1, peer};
    pair.connect();
    for (int round = 0; round < 20; ++round) {
        pair.link.capture = round == 19 ? &frames : nullptr;
        pair.a.post({.operation = Operation::write, .rkey = pair.b.key}, {pair.a.sge(0, 256)});
        EXPECT_TRUE(
            pair.link.run_until([&] { return pair.a.poll_statuses() == std::vector{Status::success}; }));
    }
    EXPECT_TRUE(std::ranges::equal(std::span{pair.a.memory.bytes}.first(256),
                                   std::span{pair.b.memory.bytes}.first(256)));
    return pair.a.device.counters();
}

TEST(Receipts, TwoEndsAgreeByTheirFirstPackets) {
    std::vector<test::FrameBytes> frames;
    EXPECT_EQ(exchange_without_cm("hpcc", frames).receipts_declined, 0);
    ASSERT_EQ(frames.size(), 3);
    EXPECT_EQ(test::parsed(frames[0]).payload_length(), 256 + 44);
    EXPECT_EQ(test::parsed(frames[1]).bth().opcode, wire::Opcode::receipt);
    EXPECT_EQ(frames[1].size(), 110);
    EXPECT_EQ(test::parsed(frames[2]).bth().opcode, wire::Opcode::acknowledge);
}

TEST(Receipts, APeerWithoutThemGetsPlainPackets) {
    std::vector<test::FrameBytes> frames;
    EXPECT_EQ(exchange_without_cm("none", frames).receipts_declined, 1);
    ASSERT_EQ(frames.size(), 2);
    const wire::Frame request = test::parsed(frames[0]);
    EXPECT_EQ(request.payload_length(), 256);
    EXPECT_EQ(request.bth().ack_request_and_psn.get() >> 24, 0x80);
}

TEST(Acks, TakeTheirOwnClassUntilTheyCouldOvertakeAResponse) {
    test::NodeOptions options{.vlan = 5};
    options.rnic.ack_dscp = 48;
    Script script{{}, options};
    const auto class_of_ack = [&](std::uint32_t psn) {
        script.inject({{.opcode = wire::Opcode::write_only, .psn = psn, .ack_request = true}});
        test::FrameBytes bytes = script.sent_frames().back();
        const wire::Frame ack = test::parsed(bytes);
        EXPECT_TRUE(wire::icrc_is_valid(ack));
        return std::pair<int, int>{ack.dscp(), ack.vlan_tag().pcp()};
    };
    EXPECT_EQ(class_of_ack(100), std::pair(48, 6));
    script.inject({{.opcode = wire::Opcode::read_request, .psn = 101}});
    EXPECT_EQ(class_of_ack(102), std::pair(26, 3));
}

test::FrameBytes pause(Priority priority, std::uint16_t quanta) {
    auto frame = wire::PfcFrame::from(test::mac_of(1));
    frame.pause(priority, quanta);
    test::FrameBytes bytes(sizeof frame);
    wire::store(bytes.data(), frame);
    return bytes;
}

TEST(Pfc, APauseHoldsItsPriorityButNotCnps) {
    Script script{{}, {.rate = gbps(100)}};
    script.inject_frames(
        {pause(3, 1000),
         marked(script, {.opcode = wire::Opcode::write_only, .psn = 100, .ack_request = true})});
    EXPECT_EQ(test::parsed(script.sent_frames().at(0)).bth().opcode, wire::Opcode::cnp);
    script.wait(nanoseconds(5119));
    EXPECT_EQ(script.sent(), Lines{});
    script.wait(nanoseconds(1));
    EXPECT_EQ(script.sent(), Lines{"ack 100"});
    EXPECT_EQ(script.node.device.counters().paused_ns, 5120);
}

TEST(Pfc, ASlowHostPausesItsSenderAndLosesNothing) {
    for (const bool has_pfc : {true, false}) {
        test::NodeOptions options{.rate = gbps(100)};
        options.rnic.ack_timeout = milliseconds(1);
        options.rnic.host_rate = gbps(10);
        options.rnic.receive_buffer = kibibytes(32);
        options.rnic.pfc.enabled = has_pfc;
        test::Pair pair{options};
        pair.connect({.mtu = 1024});
        for (int i = 0; i < 20; ++i) {
            pair.a.post({.operation = Operation::write, .rkey = pair.b.key, .signalled = i == 19},
                        {pair.a.sge(0, 65536)});
        }
        ASSERT_TRUE(
            pair.link.run_until([&] { return pair.a.poll_statuses() == std::vector{Status::success}; }));
        EXPECT_EQ(pair.b.device.drops().buffer_full == 0, has_pfc);
        EXPECT_EQ(pair.b.device.counters().pause_frames > 0, has_pfc);
        if (has_pfc) {
            EXPECT_NEAR(pair.link.now().seconds(), gbps(10).time_for(20 * 64 * 1106).seconds(), 5e-6);
        }
    }
}

}  // namespace
}  // namespace spindrift::rnic
