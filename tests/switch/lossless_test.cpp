#include <deque>

#include "common/net/pause.hpp"
#include "switch/buffer/plan.hpp"
#include "tests/switch/rig.hpp"

namespace spindrift::test {
namespace {

using namespace switching;
using wire::Ecn;
using wire::PfcFrame;

class Lossless : public SwitchTest {};
ON_BOTH_LAYOUTS(Lossless);

class Marking : public SwitchTest {};
ON_BOTH_LAYOUTS(Marking);

constexpr Rate line_rate = gbps(100);
constexpr std::uint32_t frame_length = 1082;
constexpr Duration frame_time = line_rate.time_for(wire::link_bytes(frame_length));

/// Bridged ports at the line rate. Station n + 1 is on port n.
Settings star(std::uint16_t ports) {
    Settings settings = bridge_of(ports);
    settings.gateways = {prefix("198.18.0.1/15")};
    for (PortId port = 0; port < ports; ++port) {
        settings.ports[port].rate = line_rate;
        settings.ports[port].mtu = 1104;
        settings.neighbours.push_back(
            {wire::IpAddress::from_v4(wire::Be32{0xc613'0000U + port}), mac(port + 1), port});
    }
    return settings;
}

Headers between(PortId from, PortId to, Ecn ecn = Ecn::ect0) {
    return {.source_mac = mac(from + 1),
            .destination_mac = mac(to + 1),
            .source = ip("198.18.0.10"),
            .destination = ip("198.18.0.11"),
            .traffic_class = wire::traffic_class(default_roce_dscp, ecn)};
}

FrameBytes data(PortId from, PortId to, Ecn ecn = Ecn::ect0) {
    return roce_frame(between(from, to, ecn), 1024);
}

FrameBytes pfc(Priority priority, std::uint16_t quanta, const wire::MacAddress& source = switch_mac) {
    PfcFrame frame = PfcFrame::from(source);
    frame.pause(priority, quanta);
    const auto bytes = std::as_bytes(std::span{&frame, 1});
    return {bytes.begin(), bytes.end()};
}

/// Gives port 0 frames for port 1 until it is paused, and says how many.
std::uint64_t fill_until_paused(Rig& rig) {
    for (std::uint64_t count = 1; count < 10'000; ++count) {
        const Output output = rig.inject(0, data(0, 1));
        if (!output.empty() && output[0].port == 0) {
            EXPECT_EQ(output, (Output{{0, pfc(3, 0xffff)}}));
            return count;
        }
    }
    ADD_FAILURE() << "never paused";
    return 0;
}

/// Every port but the last sends to the last at the line rate, and obeys pauses `lag` after they leave.
/// Returns the share of the time that the last port was busy.
double run_incast(Rig& rig, PortId senders, std::uint64_t frames_each, Duration lag) {
    struct Sender {
        FrameBytes frame;
        std::uint64_t left;
        PauseState pauses{line_rate, 1U << 3, {}};
    };
    std::vector<Sender> all;
    all.reserve(senders);
    for (PortId port = 0; port < senders; ++port) {
        all.push_back({data(port, senders), frames_each});
    }
    std::deque<Sent> pauses;
    std::uint64_t delivered = 0;
    Time last;
    const auto collect = [&](Output output) {
        std::ranges::stable_sort(output, {}, &Sent::time);
        for (Sent& sent : output) {
            if (sent.port == senders) {
                ++delivered;
                last = sent.time + frame_time;
            } else {
                pauses.push_back(std::move(sent));
            }
        }
    };
    const std::uint64_t total = frames_each * senders;
    for (std::uint64_t step = 0; delivered < total && step < total * 4; ++step) {
        for (; !pauses.empty() && pauses.front().time + lag <= rig.now(); pauses.pop_front()) {
            all[pauses.front().port].pauses.obey(rig.now(), *PfcFrame::parse(pauses.front().frame));
        }
        for (PortId port = 0; port < senders; ++port) {
            if (Sender& sender = all[port]; sender.left > 0 && sender.pauses.paused(rig.now()) == 0) {
                --sender.left;
                collect(rig.inject(port, sender.frame));
            }
        }
        collect(rig.run_for(frame_time));
    }
    EXPECT_EQ(delivered, total);
    EXPECT_EQ(rig.drops(), DropCounts{});
    EXPECT_GT(rig.snapshot().counters.pause_frames, senders);
    return frame_time.seconds() * static_cast<double>(total) / last.seconds();
}

/// A round trip of the default link, and the time in which a peer must react.
constexpr Duration slowest_peer = microseconds(2) + line_rate.time_for(3840);

TEST_P(Lossless, AnIncastLosesNothingAndKeepsItsBottleneckBusy) {
    Settings settings = star(17);
    settings.buffer = mebibytes(9);
    Rig rig{laid_out(settings)};
    EXPECT_GT(run_incast(rig, 16, 500, slowest_peer), 0.999);
}

TEST(Incast, Of127LosesNothingOnOneShardOrTwo) {
    for (const int shards : {1, 2}) {
        Settings settings = star(128);
        settings.buffer = mebibytes(5);
        for (std::size_t port = 0; port < settings.ports.size(); ++port) {
            settings.ports[port].shard = static_cast<ShardId>(port % shards);
        }
        Rig rig{settings};
        EXPECT_GT(run_incast(rig, 127, 60, slowest_peer), 0.999);
        EXPECT_LE(rig.snapshot().counters.peak_buffer_bytes, mebibytes(5).count / shards);
    }
}

TEST_P(Lossless, RingsAndASmallPoolCostNoFrameAndNoSharedSpace) {
    Settings settings = star(5);
    settings.buffer = kibibytes(512);
    const Bytes shared = BufferPlan{settings}.shared();
    for (PortSettings& port : settings.ports) {
        port.link.frames_in_flight = 400;
    }
    EXPECT_EQ(BufferPlan{settings}.shared(), shared);
    Rig rig{laid_out(settings), {.max_packets = 64}};
    run_incast(rig, 4, 1000, slowest_peer + frame_time * 400);
}

TEST(Pause, ComesAtAlphaTimesTheFreeSharedBuffer) {
    const Settings settings = star(2);
    const std::uint64_t threshold = BufferPlan{settings}.shared().count / 17;
    Rig rig{settings};
    rig.stall(1);
    rig.inject(0, data(0, 1));
    const Snapshot calm = rig.snapshot();
    EXPECT_EQ(calm.counters.pause_threshold_bytes, threshold);
    EXPECT_EQ(calm.ports[0].priorities[3].peak_ingress_bytes, frame_length);
    EXPECT_GT(calm.ports[0].priorities[3].pause_threshold_bytes, threshold);
    EXPECT_EQ(fill_until_paused(rig), threshold / frame_length);
}

TEST_P(Lossless, APauseIsRefreshedAndEndsWellBelowItsThreshold) {
    Rig rig{laid_out(star(2))};
    rig.inject(1, pfc(3, 0xffff, mac(2)));
    const std::uint64_t held = fill_until_paused(rig);
    EXPECT_EQ(rig.run_for(longest_pause(line_rate) / 2), (Output{{0, pfc(3, 0xffff)}}));

    rig.inject(1, pfc(3, 0, mac(2)));
    const Time start = rig.now();
    const Output output = rig.run_until_idle();
    ASSERT_EQ(output.size(), held);
    EXPECT_EQ(output[0], (Sent{0, pfc(3, 0)}));
    EXPECT_GT((output[0].time - start) / frame_time, held / 10);
    EXPECT_LT((output[0].time - start) / frame_time, held / 4);

    const Snapshot snapshot = rig.snapshot();
    EXPECT_EQ(snapshot.counters.pause_frames, 3);
    EXPECT_EQ(snapshot.ports[0].priorities[3].pause_frames, 3);
    EXPECT_EQ(snapshot.ports[1].priorities[3].pause_frames_received, 2);
    EXPECT_EQ(snapshot.ports[1].counters.paused_ns, (start - Time{}).nanoseconds());
    const PortProbe probe = rig.shard_of(1).probe(rig.now(), 1);
    EXPECT_EQ(std::tuple(probe.tx_bytes, probe.queued_bytes, probe.paused),
              std::tuple(held * frame_length, 0, start - Time{}));
}

TEST_P(Lossless, APauseGoesAheadOfEveryQueue) {
    Rig rig{laid_out(star(2))};
    rig.stall(1);
    Headers cnp = between(1, 0);
    cnp.traffic_class = wire::traffic_class(wire::cnp_dscp, Ecn::not_ect);
    rig.inject(1, std::vector(3, roce_frame(cnp)));
    rig.inject(0, std::vector(530, data(0, 1)));
    EXPECT_EQ(rig.run_for(microseconds(1)),
              (Output{{0, pfc(3, 0xffff)}, {0, roce_frame(cnp)}, {0, roce_frame(cnp)}}));
}

TEST_P(Lossless, APauseHoldsOnlyALosslessPriorityForItsQuanta) {
    Rig rig{laid_out(star(2))};
    const FrameBytes lossy = udp_frame(between(0, 1));
    rig.inject(1, {pfc(3, 1000, mac(2)), pfc(0, 1000, mac(2))});
    EXPECT_EQ(rig.inject(0, {data(0, 1), lossy}), (Output{{1, lossy}}));
    const Output output = rig.run_until_idle();
    ASSERT_EQ(output, (Output{{1, data(0, 1)}}));
    EXPECT_EQ(output[0].time, Time{} + nanoseconds(5120));
}

TEST_P(Lossless, TheWatchdogEndsAStorm) {
    Settings settings = star(2);
    settings.pfc.watchdog = microseconds(950);
    Rig rig{laid_out(settings)};
    rig.inject(1, pfc(3, 0xffff, mac(2)));
    rig.inject(0, data(0, 1));
    for (int round = 0; round < 9; ++round) {
        EXPECT_EQ(rig.run_for(microseconds(100)), Output{});
        rig.inject(1, pfc(3, 0xffff, mac(2)));
    }
    EXPECT_EQ(rig.run_for(microseconds(100)).size(), 1);
    EXPECT_EQ(rig.snapshot().ports[1].priorities[3].watchdog_trips, 1);
    EXPECT_EQ(rig.snapshot().counters.watchdog_trips, 1);
}

TEST_P(Lossless, LinksThatGoDownLeaveNoPauseBehind) {
    Rig rig{laid_out(star(2))};
    rig.inject(1, pfc(3, 0xffff, mac(2)));
    const std::uint64_t held = fill_until_paused(rig);
    rig.set_link(0, false);
    EXPECT_EQ(rig.run_for(microseconds(150)), Output{});
    EXPECT_EQ(rig.set_link(0, true), (Output{{0, pfc(3, 0xffff)}}));
    rig.run_for(microseconds(1));
    EXPECT_EQ(rig.set_link(1, false), (Output{{0, pfc(3, 0)}}));
    EXPECT_EQ(rig.drops(), (DropCounts{{"link_down", held}}));
    rig.set_link(1, true);
    EXPECT_EQ(rig.inject(0, data(0, 1)).size(), 1);
}

TEST_P(Lossless, LossyTrafficCannotTakeTheHeadroom) {
    Settings settings = star(12);
    settings.buffer = kibibytes(512);
    Rig rig{laid_out(settings)};
    for (PortId port = 1; port < 12; ++port) {
        rig.stall(port);
        rig.inject(0, std::vector(100, udp_frame(between(0, port), 1000)));
    }
    const DropCounts lossy_drops = rig.drops();
    EXPECT_GT(lossy_drops.at("buffer_full"), 0);
    fill_until_paused(rig);
    rig.inject(0, std::vector(slowest_peer / frame_time + 2, data(0, 1)));
    EXPECT_EQ(rig.drops(), lossy_drops);
}

TEST_P(Lossless, ADeafPeerIsPausedAgainAndStarvesNobody) {
    Settings settings = star(3);
    settings.buffer = mebibytes(1);
    Rig rig{laid_out(settings)};
    rig.stall(1);
    fill_until_paused(rig);
    rig.inject(0, std::vector(1000, data(0, 1)));
    EXPECT_EQ(rig.run_for(microseconds(1)), (Output{{0, pfc(3, 0xffff)}}));
    EXPECT_GT(rig.drops().at("buffer_full"), 0);
    EXPECT_EQ(rig.inject(0, udp_frame(between(0, 2))).size(), 1);
}

TEST_P(Lossless, WithoutPfcNothingPauses) {
    Settings settings = star(2);
    settings.buffer = kibibytes(128);
    settings.pfc.enabled = false;
    Rig rig{laid_out(settings)};
    rig.inject(1, pfc(3, 0xffff, mac(2)));
    EXPECT_EQ(rig.inject(0, std::vector(200, data(0, 1))), (Output{{1, data(0, 1)}}));
    EXPECT_GT(rig.drops().at("buffer_full"), 0);
}

TEST(BufferPlan, TheDefaultFollowsThePortsAndHoldsTheHeadroom) {
    EXPECT_EQ(BufferPlan{bridge_of(4)}.size(), mebibytes(32));
    EXPECT_EQ(BufferPlan{star(24)}.size(), mebibytes(9));
    EXPECT_EQ(BufferPlan{star(48)}.size(), mebibytes(18));
    Settings settings = star(5000);
    EXPECT_EQ(BufferPlan{settings}.warning(), std::nullopt);
    for (PortSettings& port : settings.ports) {
        port.link.delay = microseconds(500);
    }
    EXPECT_EQ(BufferPlan{settings}.warning(), std::nullopt);
    settings.buffer = mebibytes(9);
    EXPECT_NE(BufferPlan{settings}.warning(), std::nullopt);
    EXPECT_EQ(BufferPlan{settings}.shared(), kibibytes(4608));
}

TEST(BigStar, ForwardsBetweenItsLastPorts) {
    Rig rig{star(5000)};
    EXPECT_EQ(rig.inject(4998, data(4998, 4999)), (Output{{4999, data(4998, 4999)}}));
}

TEST(EcnThresholds, FollowTheRateUnlessGiven) {
    using Pair = std::pair<std::uint64_t, std::uint64_t>;
    const auto of = [](const EcnSettings& ecn, const PortSettings& port) {
        const auto found = ecn_thresholds(ecn, port.line_rate());
        return found ? std::optional{Pair{found->kmin.count, found->kmax.count}} : std::nullopt;
    };
    EXPECT_EQ(of({}, {.rate = gbps(100)}), Pair(100'000, 400'000));
    EXPECT_EQ(of({}, {.link = {.speed = gbps(400)}}), Pair(400'000, 1'600'000));
    EXPECT_EQ(of({}, {.rate = gbps(1)}), Pair(5'000, 20'000));
    EXPECT_EQ(of({.kmax = Bytes{9}}, {.rate = gbps(10)}), Pair(9, 9));
    EXPECT_EQ(of({.kmin = Bytes{1}, .kmax = Bytes{2}}, {}), Pair(1, 2));
    EXPECT_EQ(of({.kmin = Bytes{1}}, {}), std::nullopt);
    EXPECT_EQ(of({.enabled = false}, {.rate = gbps(100)}), std::nullopt);
}

TEST_P(Marking, RisesWithTheDepthBehindAPacketAndRepeats) {
    const auto marks = [](std::uint64_t seed) {
        Settings settings = star(2);
        settings.seed = seed;
        settings.buffer = mebibytes(64);
        settings.ecn = {
            .kmin = Bytes{100ULL * frame_length}, .kmax = Bytes{1100ULL * frame_length}, .pmax = 0.5};
        Rig rig{laid_out(settings)};
        const FrameBytes marked = data(0, 1, Ecn::ce);
        rig.inject(0, std::vector(1202, data(0, 1)));
        std::vector<bool> by_depth;
        for (const Sent& sent : rig.run_until_idle()) {
            by_depth.insert(by_depth.begin(), sent.frame == marked);
        }
        EXPECT_EQ(rig.snapshot().counters.ecn_marked, std::ranges::count(by_depth, true));
        return by_depth;
    };
    const std::vector<bool> by_depth = marks(1);
    ASSERT_EQ(by_depth.size(), 1201);
    const auto count = [&](int from, int to) {
        return static_cast<int>(std::count(by_depth.begin() + from, by_depth.begin() + to, true));
    };
    EXPECT_EQ(count(0, 101), 0);
    EXPECT_NEAR(count(101, 601), 62, 25);
    EXPECT_NEAR(count(601, 1101), 188, 35);
    EXPECT_EQ(count(1101, 1201), 100);
    EXPECT_EQ(marks(1), by_depth);
    EXPECT_NE(marks(2), by_depth);
}

TEST_P(Marking, TakesEveryEctPacketAndNoOther) {
    Settings settings = star(2);
    settings.ecn = {.kmin = Bytes{0}, .kmax = Bytes{0}};
    Rig rig{laid_out(settings)};
    const auto tagged_ipv6 = [](Ecn ecn) {
        Headers headers = between(0, 1, ecn);
        headers.source = ip("2001:db8::10");
        headers.destination = ip("2001:db8::11");
        headers.vlan = 7;
        return roce_frame(headers);
    };
    const auto headers_of = [](FrameBytes frame) {
        frame.resize(54);
        return frame;
    };
    rig.inject(0, data(0, 1));
    const Packet elided = to_packet(rig.pool(), headers_of(data(0, 1)));
    elided.set_elided_length(54, frame_length);
    rig.inject(0, elided);
    rig.inject(0, {data(0, 1, Ecn::not_ect), data(0, 1, Ecn::ect1), data(0, 1, Ecn::ce),
                   tagged_ipv6(Ecn::ect0), data(0, 1)});
    EXPECT_EQ(rig.run_until_idle(), (Output{{1, headers_of(data(0, 1, Ecn::ce))},
                                            {1, data(0, 1, Ecn::not_ect)},
                                            {1, data(0, 1, Ecn::ce)},
                                            {1, data(0, 1, Ecn::ce)},
                                            {1, tagged_ipv6(Ecn::ce)},
                                            {1, data(0, 1)}}));
    EXPECT_EQ(rig.snapshot().ports[1].priorities[3].ecn_marked, 3);
}

}  // namespace
}  // namespace spindrift::test
