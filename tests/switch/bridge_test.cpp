#include <filesystem>

#include "common/wire/pfc.hpp"
#include "tests/switch/rig.hpp"

namespace spindrift::test {
namespace {

using switching::Settings;
using wire::MacAddress;

class Bridging : public SwitchTest {};
ON_BOTH_LAYOUTS(Bridging);

FrameBytes frame(const MacAddress& from, const MacAddress& to, std::optional<std::uint16_t> vlan = {},
                 std::uint8_t pcp = 0, std::size_t length = 46) {
    return ethernet_frame({from, to, vlan, pcp}, wire::Be16{0x88b5}, pattern(length));
}

Output on(std::initializer_list<PortId> ports, const FrameBytes& bytes) {
    Output output;
    for (const PortId port : ports) {
        output.push_back({port, bytes});
    }
    return output;
}

constexpr MacAddress a = mac(1);
constexpr MacAddress b = mac(2);
constexpr MacAddress c = mac(3);
constexpr MacAddress everyone = MacAddress::broadcast();

Settings with_slow_port() {
    Settings settings = bridge_of(3);
    settings.ports[1].rate = mbps(100);
    settings.buffer = Bytes{200'000};
    settings.pfc.enabled = false;
    return settings;
}

FrameBytes asking_for(std::string_view address) {
    return neighbour_request({.source_mac = a, .source = ip(address), .destination = ip(address)});
}

TEST_P(Bridging, NeighboursAreFoundThroughAPortThatGarbageOverloads) {
    for (const FrameBytes& request : {asking_for("198.18.0.11"), asking_for("2001:db8::11")}) {
        Rig rig{laid_out(with_slow_port())};
        rig.inject(2, std::vector(4000, frame(c, b)));
        ASSERT_GT(rig.drops()["buffer_full"], 0);
        rig.inject(0, request);
        EXPECT_EQ(rig.run_until_idle().front(), (Sent{1, request}));
    }
}

TEST_P(Bridging, AStormOfArpGoesFirstOnlyUpToItsLimit) {
    Rig rig{laid_out(bridge_of(3))};
    rig.inject(0, std::vector(1200, asking_for("198.18.0.11")));
    rig.run_until_idle();
    const auto queues = rig.snapshot().ports[1].priorities;
    EXPECT_EQ(std::pair(queues[control_priority].tx_packets, queues[0].tx_packets), std::pair(1000UL, 200UL));
}

TEST_P(Bridging, FloodsUntilItHasLearnt) {
    Rig rig{laid_out(bridge_of(3))};
    EXPECT_EQ(rig.inject(0, frame(a, b)), on({1, 2}, frame(a, b)));
    EXPECT_EQ(rig.inject(1, frame(b, a)), on({0}, frame(b, a)));
    EXPECT_EQ(rig.inject(0, frame(a, b)), on({1}, frame(a, b)));
    EXPECT_EQ(rig.inject(0, frame(c, a)), Output{});
    EXPECT_EQ(rig.drops(), (DropCounts{{"filtered", 1}}));
    const switching::Counters counters = rig.snapshot().counters;
    EXPECT_EQ(
        std::tuple(counters.rx_packets, counters.tx_packets, counters.flooded, counters.stations_learnt),
        std::tuple(4, 4, 1, 3));
}

TEST_P(Bridging, FollowsAStationThatMoves) {
    Rig rig{laid_out(bridge_of(3))};
    rig.inject(1, frame(b, everyone));
    rig.inject(2, frame(b, everyone));
    EXPECT_EQ(rig.inject(0, frame(a, b)), on({2}, frame(a, b)));
    EXPECT_EQ(rig.snapshot().counters.station_moves, 1);
}

TEST_P(Bridging, ForgetsASilentStationButNotABusyOne) {
    Rig rig{laid_out(bridge_of(3))};
    rig.inject(1, frame(b, everyone));
    for (int i = 0; i < 4; ++i) {
        rig.inject(2, frame(c, everyone));
        rig.run_for(seconds(299));
        EXPECT_EQ(rig.inject(0, frame(a, c)), on({2}, frame(a, c)));
    }
    EXPECT_EQ(rig.inject(0, frame(a, b)), on({1, 2}, frame(a, b)));
}

TEST_P(Bridging, AFullTableKeepsItsLiveStationsAndReusesExpiredOnes) {
    Settings settings = bridge_of(3);
    settings.mac_table_size = 2;
    Rig rig{laid_out(settings)};
    rig.inject(0, frame(a, everyone));
    rig.inject(1, frame(b, everyone));
    EXPECT_EQ(rig.inject(2, frame(c, a)), on({0}, frame(c, a)));
    EXPECT_EQ(rig.inject(0, frame(a, c)), on({1, 2}, frame(a, c)));
    EXPECT_EQ(rig.snapshot().counters.stations_refused, 1);

    rig.run_for(seconds(400));
    rig.inject(2, frame(c, everyone));
    EXPECT_EQ(rig.inject(0, frame(a, c)), on({2}, frame(a, c)));
}

TEST_P(Bridging, LooksElsewhereForAStationWhosePortIsDown) {
    Rig rig{laid_out(bridge_of(3))};
    rig.inject(1, frame(b, everyone));
    rig.set_link(1, false);
    EXPECT_EQ(rig.inject(0, frame(a, b)), on({2}, frame(a, b)));
    rig.set_link(1, true);
    EXPECT_EQ(rig.inject(0, frame(a, b)), on({1}, frame(a, b)));
}

TEST_P(Bridging, KeepsVlansApartAndTagsThemOnTrunks) {
    Settings settings = bridge_of(4);
    settings.ports[0].vlan = settings.ports[1].vlan = 10;
    settings.ports[2].vlan = 20;
    Rig rig{laid_out(settings)};
    EXPECT_EQ(rig.inject(0, frame(a, everyone)),
              (Output{{1, frame(a, everyone)}, {3, frame(a, everyone, 10)}}));
    EXPECT_EQ(rig.inject(3, frame(c, a, 10)), on({0}, frame(c, a)));
    EXPECT_EQ(rig.inject(3, frame(c, a, 20)), on({2}, frame(c, a)));
    // A priority tag keeps its priority.
    EXPECT_EQ(rig.inject(0, frame(a, c, 0, 5)), on({3}, frame(a, c, 10, 5)));
    EXPECT_EQ(rig.inject(0, frame(a, c, 20)), Output{});
    EXPECT_EQ(rig.inject(3, frame(c, a)), Output{});
    EXPECT_EQ(rig.drops(), (DropCounts{{"wrong_vlan", 1}, {"filtered", 1}}));
}

TEST_P(Bridging, DefaultPortsPassAnyMacsAndTagsUnchanged) {
    Rig rig{laid_out(bridge_of(2))};
    for (const FrameBytes& bytes :
         {frame(a, a), frame(a, a), frame({}, {}), frame(everyone, b), frame(a, switch_mac),
          frame(a, b, 100, 3), frame(a, b, 0, 7), frame(a, b, 4095)}) {
        EXPECT_EQ(rig.inject(0, bytes), on({1}, bytes));
    }
}

TEST_P(Bridging, ConsumesLinkControlFrames) {
    Rig rig{laid_out(bridge_of(2))};
    const MacAddress lldp{{0x01, 0x80, 0xc2, 0, 0, 0x0e}};
    const MacAddress past_the_range{{0x01, 0x80, 0xc2, 0, 0, 0x10}};
    EXPECT_EQ(
        rig.inject(0, {frame(a, lldp), frame(a, wire::PfcFrame::destination),
                       ethernet_frame({a, b}, wire::ethertype::mac_control, {}), frame(a, past_the_range)}),
        on({1}, frame(a, past_the_range)));
    EXPECT_EQ(rig.snapshot().counters.link_control_frames, 3);
    EXPECT_EQ(rig.drops(), DropCounts{});
}

TEST_P(Bridging, HoldsBothDirectionsToAPortsMtu) {
    Settings settings = bridge_of(3);
    settings.ports[2].mtu = 1500;
    Rig rig{laid_out(settings)};
    EXPECT_EQ(rig.inject(0, frame(a, b, 5, 0, 1500)), on({1, 2}, frame(a, b, 5, 0, 1500)));
    EXPECT_EQ(rig.inject(0, frame(a, b, 5, 0, 9000)), on({1}, frame(a, b, 5, 0, 9000)));
    EXPECT_EQ(rig.inject(0, frame(a, b, {}, 0, 9001)), Output{});
    EXPECT_EQ(rig.inject(2, frame(c, b, {}, 0, 1501)), Output{});
    EXPECT_EQ(rig.drops(), (DropCounts{{"mtu_exceeded", 3}}));
}

TEST(Flooding, CountsTheCopiesThatFindNoPacket) {
    Rig rig{bridge_of(4)};
    rig.pool().set_limit(2);
    EXPECT_EQ(rig.inject(0, frame(a, b)).size(), 2);
    EXPECT_EQ(rig.drops(), (DropCounts{{"no_mbuf", 1}}));
}

TEST_P(Bridging, PassesEveryRealCaptureByteForByte) {
    const auto folder = test_data("captures");
    if (!folder) {
        GTEST_SKIP() << "SPINDRIFT_TEST_DATA is not set";
    }
    std::size_t passed = 0;
    for (const auto& file : std::filesystem::recursive_directory_iterator{*folder}) {
        if (file.path().extension() != ".pcap") {
            continue;
        }
        Rig rig{laid_out(bridge_of(2))};
        std::map<std::uint64_t, PortId> sides;
        for (FrameBytes& bytes : read_capture(file.path())) {
            const wire::EthernetHeader ethernet = parsed(bytes).ethernet();
            const auto peer = sides.find(ethernet.destination.word());
            const auto side = static_cast<PortId>(peer == sides.end() ? sides.size() % 2 : 1U - peer->second);
            const PortId port = sides.emplace(ethernet.source.word(), side).first->second;
            if (ethernet.type != wire::ethertype::mac_control) {
                ASSERT_EQ(rig.inject(port, bytes), on({static_cast<PortId>(1 - port)}, bytes)) << file;
                ++passed;
            }
        }
    }
    EXPECT_GT(passed, 0);
}

}  // namespace
}  // namespace spindrift::test
