#include "switch/queueing/egress.hpp"
#include "tests/switch/rig.hpp"

namespace spindrift::test {
namespace {

using switching::Settings;

class Queueing : public SwitchTest {};
ON_BOTH_LAYOUTS(Queueing);

Headers with_dscp(std::uint8_t dscp, std::uint16_t to = 2) {
    return {.source_mac = mac(1),
            .destination_mac = mac(to),
            .source = ip("198.18.0.10"),
            .destination = ip("198.18.0.11"),
            .traffic_class = wire::traffic_class(dscp, wire::Ecn::ect0)};
}

/// 1,000 bytes.
FrameBytes kilobyte(std::uint8_t dscp, std::uint16_t to) {
    return udp_frame(with_dscp(dscp, to), 958);
}

/// Station n + 1 is on port n, and each DSCP from 1 to 7 has that priority. All are lossy.
Settings with_stations(std::uint16_t ports) {
    Settings settings = bridge_of(ports);
    settings.gateways = {prefix("198.18.0.254/24")};
    for (std::uint16_t station = 1; station <= ports; ++station) {
        settings.neighbours.push_back(
            {ip("198.18.0." + std::to_string(station)), mac(station), static_cast<PortId>(station - 1)});
    }
    for (std::uint8_t dscp = 1; dscp < priority_count; ++dscp) {
        settings.classes.push_back({"", dscp, dscp, false});
    }
    return settings;
}

TEST_P(Queueing, AShapedPortSendsAtItsLineRate) {
    Settings settings = with_stations(2);
    settings.ports[1].rate = gbps(8);
    Rig rig{laid_out(settings)};
    EXPECT_EQ(rig.inject(0, std::vector(3, kilobyte(0, 2))).size(), 1);
    rig.shard_of(1).set_rate(1, gbps(4));
    const Output output = rig.run_until_idle();
    ASSERT_EQ(output.size(), 2);
    // With its FCS, preamble and gap a frame takes 1,024 bytes of the link.
    EXPECT_EQ(output[0].time, Time{} + nanoseconds(1024));
    EXPECT_EQ(output[1].time, Time{} + nanoseconds(1024 + 2048));
}

TEST_P(Queueing, ServesTheHighestPriorityFirst) {
    Settings settings = with_stations(2);
    settings.ports[1].rate = gbps(1);
    Rig rig{laid_out(settings)};
    const FrameBytes other = udp_frame(with_dscp(26));
    const FrameBytes roce = roce_frame(with_dscp(26));
    const FrameBytes later_roce = roce_frame(with_dscp(0), 8);
    const FrameBytes in_a_class = udp_frame(with_dscp(4));
    const FrameBytes cnp = roce_frame(with_dscp(wire::cnp_dscp));
    rig.inject(0, other);
    EXPECT_EQ(rig.inject(0, {other, roce, in_a_class, later_roce, cnp}), Output{});
    EXPECT_EQ(rig.run_until_idle(),
              (Output{{1, cnp}, {1, in_a_class}, {1, roce}, {1, later_roce}, {1, other}}));

    const switching::QueueCounters queue = rig.snapshot().ports[1].priorities[3];
    const std::size_t bytes = roce.size() + later_roce.size();
    EXPECT_EQ(std::tuple(queue.tx_packets, queue.tx_bytes, queue.peak_bytes, queue.queued_bytes),
              std::tuple(2, bytes, bytes, 0));
    EXPECT_EQ(rig.snapshot().ports[1].counters.peak_queue_bytes,
              bytes + other.size() + in_a_class.size() + cnp.size());
}

TEST_P(Queueing, WeightedPrioritiesShareWhatStrictOnesLeave) {
    Settings settings = with_stations(2);
    settings.ports[1].rate = gbps(100);
    settings.priority_weights = {0, 3, 1, 0, 0, 0, 0, 0};
    Rig rig{laid_out(settings)};
    rig.inject(0, kilobyte(0, 2));
    rig.inject(0, std::vector(60, kilobyte(1, 2)));
    rig.inject(0, std::vector(60, kilobyte(2, 2)));
    rig.inject(0, kilobyte(0, 2));
    const Output output = rig.run_until_idle();
    ASSERT_EQ(output.size(), 121);
    EXPECT_EQ(output[0].frame, kilobyte(0, 2));
    EXPECT_EQ(std::ranges::count(std::span{output}.subspan(1, 40), kilobyte(1, 2), &Sent::frame), 30);
}

TEST_P(Queueing, TrustsATagsPriorityOnlyIfToldTo) {
    FrameBytes tagged = kilobyte(2, 2);
    const std::array tag{std::byte{0x81}, std::byte{0}, std::byte{5 << 5}, std::byte{0}};
    tagged.insert(tagged.begin() + 12, tag.begin(), tag.end());
    for (const auto& [trust, priority] : {std::pair{switching::Trust::dscp, 2}, {switching::Trust::pcp, 5}}) {
        Settings settings = with_stations(2);
        settings.trust = trust;
        Rig rig{laid_out(settings)};
        rig.inject(0, {tagged, kilobyte(1, 2)});
        const switching::PortSnapshot port = rig.snapshot().ports[1];
        EXPECT_EQ(port.priorities[priority].tx_packets, 1);
        EXPECT_EQ(port.priorities[1].tx_packets, 1);
    }
}

TEST_P(Queueing, DropsWhatWaitsForAPortThatGoesDown) {
    Rig rig{laid_out(with_stations(2))};
    rig.stall(1);
    rig.inject(0, std::vector(5, kilobyte(0, 2)));
    EXPECT_EQ(rig.held_packets(), 5);
    rig.set_link(1, false);
    EXPECT_EQ(rig.held_packets(), 0);
    EXPECT_EQ(rig.drops(), (DropCounts{{"link_down", 5}}));
}

TEST(LineRate, IsTheDevicesSpeedAgainWhenAPortIsNoLongerShaped) {
    Settings settings = bridge_of(1);
    settings.ports[0].link.speed = gbps(25);
    HeapPool pool;
    const auto shard = switching::make_shard(settings, 0, pool);
    switching::Context context{settings, 0, pool};
    switching::Egress egress{settings, {}, context, *shard};
    egress.set_rate(0, gbps(1));
    EXPECT_EQ(egress.time_for(0, 1024), gbps(1).time_for(1024));
    egress.set_rate(0, std::nullopt);
    EXPECT_EQ(egress.time_for(0, 1024), gbps(25).time_for(1024));
}

TEST(LineRate, ANicIsShapedJustBelowItsSpeedInShortBursts) {
    const LinkProperties link{.speed = gbps(100)};
    EXPECT_EQ(link.shaping({}, milliseconds(1)).rate, mbps(99'900));
    EXPECT_EQ(link.shaping(gbps(400), milliseconds(1)).slack, mbps(99'900).time_for(32768));
    EXPECT_EQ(link.shaping(gbps(10), milliseconds(1)).rate, gbps(10));
    EXPECT_EQ(link.pause_rate(gbps(10)), gbps(100)) << "the peer counts quanta at the link's speed";
}

TEST(Buffer, AStalledQueueStopsAtHalfOfIt) {
    Settings settings = with_stations(3);
    settings.buffer = Bytes{100'000};
    Rig rig{settings};
    rig.stall(1);
    rig.inject(0, std::vector(200, kilobyte(0, 2)));
    EXPECT_EQ(rig.drops(), (DropCounts{{"buffer_full", 150}}));
    const switching::Snapshot snapshot = rig.snapshot();
    EXPECT_EQ(snapshot.ports[1].priorities[0].buffer_full, 150);
    EXPECT_EQ(snapshot.ports[1].priorities[0].queued_bytes, 50'000);
    EXPECT_EQ(snapshot.counters.peak_buffer_bytes, 50'000);
    EXPECT_EQ(rig.inject(0, std::vector(25, kilobyte(0, 3))).size(), 25);
}

TEST(Buffer, AStalledPortLeavesRoomWhateverItsPriorities) {
    Settings settings = with_stations(3);
    settings.buffer = Bytes{100'000};
    Rig rig{settings};
    rig.stall(1);
    for (std::uint8_t dscp = 0; dscp < priority_count; ++dscp) {
        rig.inject(0, std::vector(100, kilobyte(dscp, 2)));
    }
    EXPECT_EQ(rig.inject(0, std::vector(5, kilobyte(0, 3))).size(), 5);
}

TEST(Buffer, ObeysTheDriversPacketLimit) {
    Rig rig{with_stations(12), {.max_packets = 64}};
    for (PortId port = 1; port < 12; ++port) {
        rig.stall(port);
        rig.inject(0, std::vector(100, kilobyte(0, port + 1)));
        EXPECT_EQ(rig.held_packets(), port < 7 ? 64 - (64 >> port) : 64);
    }
}

TEST(Buffer, IsDividedAmongTheShardsByTheirPorts) {
    Settings settings = with_stations(4);
    settings.buffer = Bytes{400'000};
    settings.ports[1].shard = 1;
    Rig rig{settings};
    rig.stall(1);
    rig.inject(0, std::vector(200, kilobyte(0, 2)));
    EXPECT_EQ(rig.held_packets(), 50);
}

}  // namespace
}  // namespace spindrift::test
