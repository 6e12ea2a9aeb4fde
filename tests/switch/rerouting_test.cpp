// Gemma's and ConWeave's frames in one ToR with two uplinks, whose host is on port 0.
#include <fmt/core.h>

#include "common/wire/icrc.hpp"
#include "common/wire/path_tag.hpp"
#include "switch/balance/hold_queues.hpp"
#include "switch/balance/schemes/conweave.hpp"
#include "switch/balance/schemes/gemma/gemma.hpp"
#include "switch/balance/schemes/gemma/settings.hpp"
#include "tests/switch/rig.hpp"

namespace spindrift::test {
namespace {

using namespace wire;
using namespace switching;
using Lines = std::vector<std::string>;
using Role = MoveMark::Role;

constexpr Duration hold_timeout = microseconds(200);
constexpr std::size_t tag_offset = 12;

Headers upward() {
    return {.source_mac = mac(1),
            .destination_mac = switch_mac,
            .source = ip("198.18.0.10"),
            .destination = ip("198.18.1.10"),
            .traffic_class = traffic_class(26, Ecn::ect0)};
}

Headers downward() {
    Headers headers = upward();
    std::swap(headers.source, headers.destination);
    return headers;
}

FrameBytes data(const Headers& headers, std::uint32_t psn, Qpn qpn = 0x11) {
    return roce_frame(headers, Bth::make(Opcode::write_middle, qpn, Psn{psn}), pattern(1024));
}

FrameBytes tagged(FrameBytes frame, const PathTag& tag) {
    const auto bytes = std::as_bytes(std::span{&tag, 1});
    frame.insert(frame.begin() + tag_offset, bytes.begin(), bytes.end());
    return frame;
}

FrameBytes marked(std::uint32_t psn, Role role, std::uint8_t phase = 1, Qpn qpn = 0x11) {
    return tagged(data(downward(), psn, qpn),
                  PathTag::make(switching::Gemma::tag_kind, MoveMark{role, phase}));
}

FrameBytes control(const ControlBody& body) {
    const auto bytes = std::as_bytes(std::span{&body, 1});
    return tagged(ip_frame(downward(), 253, {bytes.begin(), bytes.end()}), {.kind = PathTag::Kind::control});
}

FrameBytes report(std::uint32_t packets) {
    return control({.kind = switching::Gemma::report_kind, .value = Be32{packets}});
}

class Rerouting : public SwitchTest {
protected:
    void start(const gemma::Settings& gemma = {.hold_timeout = hold_timeout},
               const std::string& scheme = "gemma") {
        Settings settings = tor_with(2);
        settings.load_balancer = scheme;
        settings.schemes.of<gemma::Settings>() = gemma;
        settings.fabric.round_trip = microseconds(4);
        settings.neighbours = {{ip("198.18.0.10"), mac(1), 0}};
        rig.emplace(laid_out(settings));
    }

    /// The PSNs that reach the host, which must be the frames that were sent, and then what goes up.
    static Lines lines(Output output) {
        Lines lines;
        for (Sent& sent : output) {
            Frame frame{};
            parse_past_path_tag(sent.frame.data(), sent.length, frame);
            if (sent.port == 0) {
                EXPECT_EQ(sent.frame, data(routed(downward(), mac(1)), frame.bth().psn().value(),
                                           frame.bth().destination_qpn()));
                lines.push_back(std::to_string(frame.bth().psn().value()));
            } else {
                lines.push_back(
                    fmt::format("answer {}", load<ControlBody>(frame.ip_payload().data()).serial));
            }
        }
        return lines;
    }

    Lines arrive(PortId port, const FrameBytes& frame) { return lines(rig->inject(port, frame)); }

    /// The uplink and the mark of a packet from the host.
    std::pair<PortId, MoveMark> send(Qpn qpn = 0x11) {
        Sent sent = rig->inject(0, data(upward(), 0, qpn)).at(0);
        const bool has_tag = has_path_tag(sent.frame.data(), sent.length);
        return {sent.port, has_tag ? load<PathTag>(&sent.frame[tag_offset]).read<MoveMark>() : MoveMark{}};
    }

    static PortId other(PortId uplink) { return uplink == 2 ? 3 : 2; }

    std::optional<Rig> rig;
};

ON_BOTH_LAYOUTS(Rerouting);

TEST_P(Rerouting, FollowersWaitForTheTail) {
    start();
    EXPECT_EQ(arrive(3, marked(2, Role::follower)), Lines{});
    EXPECT_EQ(arrive(3, marked(3, Role::follower)), Lines{});
    EXPECT_EQ(rig->held_packets(), 2);
    EXPECT_EQ(arrive(2, data(downward(), 0)), Lines{"0"});
    EXPECT_EQ(arrive(2, marked(1, Role::tail)), (Lines{"1", "2", "3", "answer 1"}));
    EXPECT_EQ(arrive(3, marked(4, Role::follower)), Lines{"4"});
    EXPECT_EQ(arrive(3, marked(5, Role::tail, 2)), (Lines{"5", "answer 2"}));
    EXPECT_EQ(rig->snapshot().counters.hold_queues_in_use, 0);
}

TEST_P(Rerouting, ALostTailEndsInTheTimerAndALateOneChangesNothing) {
    start();
    arrive(3, marked(2, Role::follower));
    EXPECT_EQ(lines(rig->run_for(hold_timeout - nanoseconds(1))), Lines{});
    EXPECT_EQ(lines(rig->run_for(nanoseconds(2))), (Lines{"2", "answer 1"}));
    EXPECT_EQ(arrive(2, marked(4, Role::follower, 2)), Lines{});
    EXPECT_EQ(arrive(2, marked(1, Role::tail)), Lines{"1"});
    EXPECT_EQ(rig->held_packets(), 1);
    EXPECT_EQ(rig->snapshot().counters.hold_timeouts, 1);
}

TEST_P(Rerouting, AProbeEndsTheWaitForALostTailAndRepeatsALostAnswer) {
    start();
    arrive(3, marked(2, Role::follower, 9));
    EXPECT_EQ(arrive(2, marked(0, Role::probe, 1)), Lines{});
    EXPECT_EQ(arrive(2, marked(0, Role::probe, 9)), (Lines{"2", "answer 9"}));
    EXPECT_EQ(arrive(2, marked(0, Role::probe, 9)), Lines{"answer 9"});
    EXPECT_EQ(rig->snapshot().counters.hold_timeouts, 0);
}

TEST_P(Rerouting, ProbesFollowAnUnansweredTailOnItsPathUntilThatIsDown) {
    start({.hold_timeout = milliseconds(3)});
    const PortId first = send().first;
    rig->inject(first, report(500));
    const MoveMark tail = send().second;
    for (const PortId port : {first, first, other(first)}) {
        rig->set_link(first, port == first);
        const Output output = rig->run_for(microseconds(200));
        ASSERT_EQ(output.size(), 1);
        const auto mark = load<PathTag>(&output[0].frame[tag_offset]).read<MoveMark>();
        EXPECT_EQ(std::tuple(output[0].port, mark.role, mark.phase),
                  std::tuple(port, Role::probe, tail.phase));
    }
}

TEST_P(Rerouting, AFlowThatItsSourceHasForgottenMayComeBackWithAnyPhase) {
    for (const int phase : {8, 9}) {
        start();
        arrive(2, marked(1, Role::tail, 9));
        rig->run_for(hold_timeout * 4);
        EXPECT_EQ(arrive(3, marked(3, Role::follower, static_cast<std::uint8_t>(phase))), Lines{});
    }
}

TEST_P(Rerouting, ConWeaveEstimatesATailOnlyFromItsOwnEpoch) {
    const auto packet = [](std::uint32_t psn, Role role, std::uint8_t epoch) {
        const std::array<std::uint8_t, 3> body{static_cast<std::uint8_t>(role), 1, epoch};
        return tagged(data(downward(), psn), PathTag::make(switching::ConWeave::tag_kind, body));
    };
    for (const bool is_same_epoch : {true, false}) {
        start({}, "conweave");
        arrive(2, packet(0, Role::none, is_same_epoch ? 2 : 1));
        arrive(3, packet(2, Role::follower, 2));
        rig->run_for(microseconds(17));
        EXPECT_EQ(rig->held_packets(), is_same_epoch ? 0 : 1);
        rig->run_for(microseconds(184));
        EXPECT_EQ(rig->held_packets(), 0);
    }
}

TEST_P(Rerouting, AMoveThatFindsNoQueueIsNotHeld) {
    start({.hold_queues = 1});
    EXPECT_EQ(arrive(3, marked(2, Role::follower)), Lines{});
    EXPECT_EQ(arrive(3, marked(7, Role::follower, 9, 0x12)), (Lines{"7", "answer 9"}));
    EXPECT_EQ(rig->snapshot().counters.hold_queue_shortages, 1);
}

TEST_P(Rerouting, HeldPacketsDoNotPauseTheLinkThatTheyCameBy) {
    start();
    for (std::uint32_t psn = 0; psn < 3000; ++psn) {
        ASSERT_EQ(rig->inject(3, marked(psn, Role::follower)), Output{}) << psn;
    }
    EXPECT_GT(rig->snapshot().counters.peak_buffer_bytes, rig->snapshot().counters.pause_threshold_bytes);
}

TEST_P(Rerouting, AHoldThatFillsTheBufferEndsInOrderAndPausesNoLink) {
    start();
    std::uint32_t psn = 0;
    Output output;
    while (output.empty() && psn < 100'000) {
        output = rig->inject(3, marked(psn++, Role::follower));
    }
    Lines expected;
    for (std::uint32_t held = 0; held < psn; ++held) {
        expected.push_back(std::to_string(held));
    }
    expected.emplace_back("answer 1");
    EXPECT_EQ(lines(output), expected);
    EXPECT_EQ(rig->snapshot().counters.hold_overflows, 1);
    EXPECT_EQ(rig->snapshot().counters.pause_frames, 0);
}

TEST_P(Rerouting, AFlowMovesOnAReportAndAgainOnlyAfterItsAnswer) {
    start();
    const PortId first = send().first;
    rig->inject(first, report(100));
    EXPECT_EQ(send().second.role, Role::none);
    rig->inject(first, report(101));
    const auto [tail_port, tail] = send();
    EXPECT_EQ(std::pair(tail_port, tail.role), std::pair(first, Role::tail));

    rig->inject(first, report(0));
    rig->inject(other(first), report(500));
    const auto [port, follower] = send();
    EXPECT_EQ(std::tuple(port, follower.role, follower.phase),
              std::tuple(other(first), Role::follower, tail.phase));
    FrameBytes own = data(upward(), 0);
    rig->inject(2, control({switching::Gemma::answer_kind,
                            ControlBody::Scope::tor,
                            tail.phase,
                            0,
                            {},
                            Be64{flow_key(parsed(own))}}));
    EXPECT_EQ(send().second.role, Role::tail);
}

TEST_P(Rerouting, ALostAnswerAndAStaleReportEndInTimers) {
    start();
    rig->inject(send().first, report(500));
    EXPECT_EQ(send().second.role, Role::tail);
    rig->inject(send().first, report(500));
    rig->run_for(hold_timeout * 2);
    EXPECT_EQ(send().second.role, Role::none);
    EXPECT_EQ(rig->snapshot().counters.unanswered_moves, 1);
}

TEST_P(Rerouting, NoFlowMovesToAPausedUplinkOrBeyondItsQuota) {
    start({.hold_timeout = hold_timeout, .quota = 1});
    const PortId first = send().first;
    Qpn second = 0x12;
    while (send(second).first != first) {
        ++second;
    }
    const auto pause = [&](std::uint16_t quanta) {
        PfcFrame frame = PfcFrame::from(mac(9));
        frame.pause(default_roce_priority, quanta);
        const auto bytes = std::as_bytes(std::span{&frame, 1});
        rig->inject(other(first), FrameBytes{bytes.begin(), bytes.end()});
    };
    rig->inject(first, report(500));
    pause(0xffff);
    EXPECT_EQ(send().second.role, Role::none);
    pause(0);
    EXPECT_EQ(send().second.role, Role::tail);
    EXPECT_EQ(send(second).second.role, Role::none);
}

TEST_P(Rerouting, TagsAndControlFramesFromAHostAreDropped) {
    start();
    FrameBytes behind_vlan = ethernet_frame({.source_mac = mac(1), .destination_mac = mac(2), .vlan = 5},
                                            PathTag::ethertype, pattern(64));
    EXPECT_EQ(rig->inject(0, {marked(1, Role::tail), report(500), behind_vlan}), Output{});
    EXPECT_EQ(rig->drops(), (DropCounts{{"bad_path_tag", 3}}));
}

}  // namespace
}  // namespace spindrift::test
