#include <set>

#include "common/core/random.hpp"
#include "common/wire/icrc.hpp"
#include "switch/forwarding/prefix_table.hpp"
#include "tests/switch/rig.hpp"

namespace spindrift::test {
namespace {

using switching::Settings;

class Routing : public SwitchTest {};
ON_BOTH_LAYOUTS(Routing);

Headers to(std::string_view destination) {
    return {.source_mac = mac(10),
            .destination_mac = switch_mac,
            .source = ip(ip(destination).is_v4() ? "198.18.0.10" : "2001:db8::10"),
            .destination = ip(destination)};
}

constexpr std::array far_hosts{"198.18.1.10", "2001:db8:1::10"};
constexpr PortId nowhere = 99;

PortId port_for(Rig& rig, const Headers& headers) {
    const Output output = rig.inject(0, roce_frame(headers));
    return output.empty() ? nowhere : output.front().port;
}

/// The port of each of many flows that differ only in their source port.
std::vector<PortId> spread(Rig& rig, const char* destination) {
    std::vector<PortId> ports;
    for (Headers headers = to(destination); ports.size() < 400; ++headers.source_port) {
        ports.push_back(port_for(rig, headers));
    }
    return ports;
}

TEST_P(Routing, RewritesTheMacsAndTheTtlAndKeepsTheIcrc) {
    Rig rig{laid_out(tor_with(1))};
    for (const char* destination : far_hosts) {
        Headers headers = to(destination);
        for (const auto vlan : std::array<std::optional<std::uint16_t>, 2>{std::nullopt, 7}) {
            headers.vlan = vlan;
            Output output = rig.inject(0, {roce_frame(headers, 8192), udp_frame(headers)});
            const Headers after = routed(headers, spine_mac(2));
            ASSERT_EQ(output, (Output{{2, roce_frame(after, 8192)}, {2, udp_frame(after)}}));
            EXPECT_TRUE(wire::icrc_is_valid(parsed(output[0].frame)));
        }
    }
}

TEST_P(Routing, AFrameInABurstOfItsLikeMeetsTheFateThatItMeetsAlone) {
    const FrameBytes good = roce_frame(to(far_hosts[0]));
    for (std::size_t bit = 0; bit < std::size_t{54} * 8; ++bit) {
        for (const bool mends_checksum : {false, true}) {
            FrameBytes odd = good;
            odd[bit / 8] ^= std::byte{1} << bit % 8;
            if (mends_checksum) {
                wire::view_as<wire::Ipv4Header>(&odd[sizeof(wire::EthernetHeader)]).compute_checksum();
            }
            Rig together{laid_out(tor_with(2))};
            Rig apart{laid_out(tor_with(2))};
            const std::vector burst{good, good, odd, good};
            Output expected;
            for (const FrameBytes& frame : burst) {
                std::ranges::copy(apart.inject(0, frame), std::back_inserter(expected));
            }
            const Output output = together.inject(0, burst);
            ASSERT_TRUE(std::ranges::is_permutation(output, expected)) << "bit " << bit;
            ASSERT_EQ(together.drops(), apart.drops()) << "bit " << bit;
        }
    }
}

TEST_P(Routing, FollowsAHostToAnotherPortAndAnotherMac) {
    Rig rig{laid_out(tor_with(1))};
    Headers own{.source_mac = mac(10),
                .destination_mac = switch_mac,
                .source = ip("198.18.0.10"),
                .destination = ip("198.18.0.1")};
    const Headers down{.source_mac = spine_mac(2),
                       .destination_mac = switch_mac,
                       .source = ip(far_hosts[0]),
                       .destination = own.source};
    for (const auto& [port, station] : {std::pair<PortId, std::uint16_t>{0, 10}, {1, 10}, {1, 11}}) {
        own.source_mac = mac(station);
        rig.inject(port, neighbour_request(own));
        for (int repeat = 0; repeat < 2; ++repeat) {
            EXPECT_EQ(rig.inject(2, roce_frame(down)),
                      (Output{{port, roce_frame(routed(down, own.source_mac))}}));
        }
    }
}

TEST_P(Routing, ForwardsAnElidedPacketAtItsWireLength) {
    Rig rig{laid_out(tor_with(1))};
    const auto headers_of = [](const Headers& headers) {
        FrameBytes bytes = roce_frame(headers, 4096);
        bytes.resize(54);
        return bytes;
    };
    const Packet packet = to_packet(rig.pool(), headers_of(to(far_hosts[0])));
    packet.set_elided_length(54, 4154);
    const Output output = rig.inject(0, packet);
    ASSERT_EQ(output, (Output{{2, headers_of(routed(to(far_hosts[0]), spine_mac(2)))}}));
    EXPECT_EQ(output[0].length, 4154);
    EXPECT_EQ(rig.snapshot().ports[2].counters.tx_bytes, 4154);
}

TEST_P(Routing, TakesTheLongestPrefixThatHasAPortUp) {
    Settings settings = tor_with(3);
    settings.routes = {{prefix("198.18.0.0/15"), {2}},    {prefix("198.19.0.0/16"), {3}},
                       {prefix("198.19.0.7/32"), {4}},    {prefix("198.19.9.0/24"), {}},
                       {prefix("2001:db8::/32"), {2}},    {prefix("2001:db8:1::/48"), {3}},
                       {prefix("2001:db8:1::7/128"), {4}}};
    Rig rig{laid_out(settings)};
    const std::map<std::string, PortId> expected{
        {"198.18.255.255", 2}, {"198.19.0.0", 3},       {"198.19.0.7", 4},
        {"198.19.0.8", 3},     {"198.19.9.1", nowhere}, {"192.0.2.1", nowhere},
        {"2001:db8:2::", 2},   {"2001:db8:1::6", 3},    {"2001:db8:1::7", 4}};
    for (const auto& [destination, port] : expected) {
        EXPECT_EQ(port_for(rig, to(destination)), port) << destination;
    }
    EXPECT_EQ(rig.drops(), (DropCounts{{"no_route", 2}}));

    rig.set_link(4, false);
    EXPECT_EQ(port_for(rig, to("198.19.0.7")), 3);
    rig.set_link(3, false);
    EXPECT_EQ(port_for(rig, to("2001:db8:1::7")), 2);
    rig.set_link(2, false);
    EXPECT_EQ(port_for(rig, to("198.19.0.7")), nowhere);
}

TEST_P(Routing, ADefaultRouteCarriesNoGroupLoopbackOrLinkLocalAddress) {
    Rig rig{laid_out(tor_with(1))};
    for (const char* destination :
         {"224.0.0.1", "255.255.255.255", "127.0.0.1", "::1", "fe80::9", "ff02::9"}) {
        EXPECT_EQ(port_for(rig, to(destination)), nowhere) << destination;
    }
    EXPECT_EQ(rig.drops(), (DropCounts{{"no_route", 4}, {"unsupported", 2}}));
}

TEST_P(Routing, ARoutedPortTakesOnlyUntaggedFramesForItsMac) {
    Settings settings = tor_with(1);
    settings.ports[2].mac = mac(77);
    Rig rig{laid_out(settings)};
    Headers headers = to(far_hosts[0]);
    headers.destination_mac = mac(77);
    Headers after = routed(headers, spine_mac(2));
    after.source_mac = mac(77);
    EXPECT_EQ(rig.inject(2, roce_frame(headers)), (Output{{2, roce_frame(after)}}));
    headers.vlan = 5;
    EXPECT_EQ(rig.inject(2, {roce_frame(headers), roce_frame(after)}), Output{});
    EXPECT_EQ(rig.drops(), (DropCounts{{"wrong_vlan", 1}, {"wrong_mac", 1}}));
}

TEST_P(Routing, SpreadsFlowsEvenlyAndMovesOnlyThoseOfADeadPort) {
    for (const char* destination : far_hosts) {
        Rig rig{laid_out(tor_with(4))};
        const std::vector<PortId> before = spread(rig, destination);
        for (PortId port = 2; port < 6; ++port) {
            EXPECT_NEAR(static_cast<double>(std::ranges::count(before, port)), 100, 30);
        }
        rig.set_link(3, false);
        const std::vector<PortId> during = spread(rig, destination);
        std::set<PortId> refuges;
        for (std::size_t flow = 0; flow < before.size(); ++flow) {
            if (before[flow] == 3) {
                refuges.insert(during[flow]);
            } else {
                EXPECT_EQ(during[flow], before[flow]);
            }
        }
        EXPECT_EQ(refuges, (std::set<PortId>{2, 4, 5}));
        rig.set_link(3, true);
        EXPECT_EQ(spread(rig, destination), before);
    }
}

TEST(Ecmp, TwoSwitchesChooseIndependently) {
    Settings other = tor_with(2);
    other.mac = mac(0x101);
    other.ports[0].mac = switch_mac;
    Rig first{tor_with(2)};
    Rig second{other};
    const std::vector<PortId> one = spread(first, far_hosts[0]);
    const std::vector<PortId> two = spread(second, far_hosts[0]);
    int same = 0;
    for (std::size_t flow = 0; flow < one.size(); ++flow) {
        same += one[flow] == two[flow] ? 1 : 0;
    }
    EXPECT_NEAR(same, 200, 40);
}

TEST_P(Routing, ReplacesItsRoutesWholeOrNotAtAll) {
    Rig rig{laid_out(tor_with(2))};
    rig.set_link(2, false);
    rig.set_routes({{prefix("198.18.1.0/24"), {3}}, {prefix("198.18.2.0/24"), {2}}});
    EXPECT_THROW(rig.set_routes({{prefix("198.18.1.0/24"), {0}}}), std::invalid_argument);
    EXPECT_EQ(port_for(rig, to("198.18.1.1")), 3);
    EXPECT_EQ(port_for(rig, to("198.18.2.1")), nowhere);
    EXPECT_EQ(rig.drops(), (DropCounts{{"no_route", 1}}));
}

/// What the gateway sends back about the frame.
FrameBytes icmp_error(const Headers& cause, FrameBytes frame, std::uint8_t type, std::uint8_t code,
                      std::uint32_t rest) {
    Headers back = reversed(cause);
    back.source = ip(cause.source.is_v4() ? "198.18.0.1" : "2001:db8::1");
    back.hop_limit = 64;
    frame.erase(frame.begin(), frame.begin() + sizeof(wire::EthernetHeader));
    frame.resize(std::min<std::size_t>(frame.size(), cause.source.is_v4() ? 576 - 28 : 1280 - 48));
    return icmp_frame(back, type, code, rest, frame);
}

TEST_P(Routing, ReportsAnExpiredTtlButNotForAnErrorOrTooOften) {
    for (const char* destination : far_hosts) {
        Rig rig{laid_out(tor_with(1))};
        Headers headers = to(destination);
        headers.hop_limit = 1;
        const std::uint8_t type = headers.source.is_v4() ? 11 : 3;
        const FrameBytes probe = udp_frame(headers);
        EXPECT_EQ(rig.inject(1, icmp_frame(headers, type, 0, 0, pattern(48))), Output{});
        EXPECT_EQ(rig.inject(1, std::vector(60, probe)),
                  Output(50, {1, icmp_error(headers, probe, type, 0, 0)}));
        rig.run_for(milliseconds(2));
        EXPECT_EQ(rig.inject(1, std::vector(9, probe)).size(), 2);
        EXPECT_EQ(rig.drops(), (DropCounts{{"ttl_expired", 70}}));
    }
}

TEST_P(Routing, ReportsThePathsMtu) {
    Settings settings = tor_with(1);
    settings.ports[2].mtu = 1500;
    Rig rig{laid_out(settings)};
    const Headers v4 = to(far_hosts[0]);
    const Headers v6 = to(far_hosts[1]);
    EXPECT_EQ(rig.inject(0, udp_frame(v4, 1472)), (Output{{2, udp_frame(routed(v4, spine_mac(2)), 1472)}}));
    EXPECT_EQ(rig.inject(0, udp_frame(v4, 1473)),
              (Output{{0, icmp_error(v4, udp_frame(v4, 1473), 3, 4, 1500)}}));
    EXPECT_EQ(rig.inject(0, udp_frame(v6, 1453)),
              (Output{{0, icmp_error(v6, udp_frame(v6, 1453), 2, 0, 1500)}}));
    EXPECT_EQ(rig.drops(), (DropCounts{{"mtu_exceeded", 2}}));
}

TEST(PrefixTable, AgreesWithALinearSearchAtEveryEdge) {
    using Table = switching::PrefixTable<std::uint32_t>;
    Random random{1};
    for (int round = 0; round < 200; ++round) {
        std::vector<Table::Prefix> prefixes;
        for (std::uint32_t value = 1; value <= 30; ++value) {
            const auto length = static_cast<std::uint8_t>(random.below(33));
            // Few distinct bits make prefixes nest, repeat, and touch both ends of the address space.
            const std::uint64_t bits = (random.next() & 0xc001'0003) ^ (random.chance(0.5) ? 0xffff'ffff : 0);
            prefixes.push_back(
                {static_cast<std::uint32_t>(bits >> (32 - length) << (32 - length)), length, value});
        }
        Table table{prefixes, [](std::uint32_t, std::uint32_t) {}};
        for (const Table::Prefix& edge : prefixes) {
            for (const std::uint32_t address : {edge.first - 1, edge.first, edge.last(), edge.last() + 1}) {
                Table::Prefix best{};
                for (const Table::Prefix& other : prefixes) {
                    if (other.first <= address && address <= other.last() && other.length >= best.length) {
                        best = other;
                    }
                }
                ASSERT_EQ(table.find(address), best.value) << "round " << round << ", address " << address;
            }
        }
    }
}

}  // namespace
}  // namespace spindrift::test
