// Topologies: their shapes and files, link patterns, addresses, routes and the ideal FCT.
#include <set>

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "apps/topology/addresses.hpp"
#include "apps/topology/ideal_time.hpp"
#include "apps/topology/routing.hpp"
#include "apps/topology/topology_config.hpp"
#include "apps/topology/topology_file.hpp"

namespace spindrift::apps {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using Op = IdealMessage::Op;

struct OnlyTopology {
    TopologySettings topology;
};

void describe(config::Section& root, OnlyTopology& scenario) {
    root.table("topology", scenario.topology, "");
}

Topology build(const std::string& keys) {
    auto document = config::Document::from_text("[topology]\n" + keys);
    OnlyTopology scenario;
    document.read(scenario);
    return build_topology(scenario.topology, document);
}

Topology leaf_spine(int leaves, int spines, int hosts_per_leaf, const std::string& more = "") {
    return build(fmt::format("kind='leaf-spine'\nleaves={}\nspines={}\nhosts_per_leaf={}\n{}", leaves, spines,
                             hosts_per_leaf, more));
}

Topology read(const std::string& text) {
    config::Remarks remarks;
    return read_topology(config::TextLines::from_text(text, "t.txt"), remarks);
}

std::string error_of(const std::function<void()>& action) {
    try {
        action();
    } catch (const config::Error& error) {
        return error.what();
    }
    return "no error";
}

std::vector<std::string> peers(const Topology& topology, NodeId node, const std::vector<PortId>& ports) {
    std::vector<std::string> names;
    for (const PortId port : ports) {
        const Link& link = topology.link_at(node, port);
        names.push_back(fmt::format("{}#{}", topology.nodes[link.peer_of(node).node].name, link.index));
    }
    return names;
}

TEST(TextLines, ReadsWhatEditorsAndSpreadsheetsSave) {
    auto lines = config::TextLines::from_text(
        "\xef\xbb\xbf# it's a \"note\r\n\r\n1\t 1E3  10GBPS // x, y\r\n\"a;\"\"b\"; 0,5 ;64,000;;\r;;;\n7, "
        ",2US");
    ASSERT_TRUE(lines.next());
    EXPECT_EQ(lines.line_number(), 3);
    EXPECT_EQ(lines.integer(1, "n"), 1000);
    EXPECT_EQ(lines.rate(2, "r"), gbps(10));
    EXPECT_EQ(error_of([&] { lines.number(3, "the load"); }), "input.txt:3: the load is missing");
    ASSERT_TRUE(lines.next());
    EXPECT_THAT(lines.fields(), ElementsAre("a;\"b", "0,5", "64,000"));
    EXPECT_FALSE(lines.is_number(0));
    EXPECT_EQ(lines.duration(1, "t", seconds(1)), milliseconds(500));
    EXPECT_THAT(error_of([&] { lines.integer(2, "the size"); }), HasSubstr("without a comma"));
    ASSERT_TRUE(lines.next());
    EXPECT_EQ(lines.line_number(), 6);
    EXPECT_THAT(lines.fields(), ElementsAre("7", "", "2US"));
    EXPECT_EQ(lines.duration(2, "t", seconds(1)), microseconds(2));
    EXPECT_FALSE(lines.next());
}

TEST(TextLines, RefusesWhatIsTooLargeOrNotText) {
    EXPECT_THAT(error_of([] { config::TextLines::from_file("/dev/zero", kibibytes(1)); }),
                HasSubstr("larger than \"1KiB\""));
    EXPECT_THAT(error_of([] { config::TextLines::from_text({'\xff', '\xfe', '1', '\0'}).next(); }),
                HasSubstr("input.txt:1: this is not plain text"));
}

TEST(Topology, ALeafSpineHasItsHostsLeafByLeafAndItsRates) {
    const Topology topology = leaf_spine(2, 2, 4,
                                         "parallel_links=2\nhost_rate='50Gbps'\noversubscription=2\n"
                                         "link.slow={from='spine1', to='leaf*', index=1, rate='10Gbps'}");
    ASSERT_EQ(topology.links.size(), 8 + 8);
    EXPECT_EQ(topology.nodes[topology.leaf_of(4)].name, "leaf1");
    EXPECT_EQ(topology.host_link(4).rate, gbps(50));
    EXPECT_EQ(topology.link_at(topology.leaf(1), 6).rate, gbps(25));
    EXPECT_EQ(topology.link_at(topology.leaf(1), 7).rate, gbps(10));
}

TEST(Topology, RefusesWhatIsPastItsLimits) {
    EXPECT_THAT(error_of([] { leaf_spine(4000, 4, 4000); }), HasSubstr("16000000 hosts; the most is 65536"));
    EXPECT_THAT(error_of([] { leaf_spine(2000, 2000, 1); }), HasSubstr("links; the most is"));
    EXPECT_THAT(error_of([] { leaf_spine(1, 1, 1); }), HasSubstr("two hosts"));
    EXPECT_THAT(error_of([] { build("kind='fat-tree'\nk=5"); }),
                HasSubstr(":3: topology.k: it must be even"));
    EXPECT_THAT(error_of([] { read("99999999999 1 1"); }),
                HasSubstr("t.txt:1: the count of nodes must be at most"));
}

TEST(LinkPattern, GivesDirectionsAndSaysWhyNothingMatches) {
    const Topology topology = leaf_spine(2, 2, 1);
    const auto document = config::Document::from_text("[fault.x]");
    const auto match = [&](const LinkPattern& pattern) {
        return match_links(topology, pattern, document, {"fault", "x"});
    };
    EXPECT_THAT(match({"spine1", "leaf*"}),
                ElementsAre(testing::FieldsAre(3, false, true), testing::FieldsAre(5, false, true)));
    EXPECT_THAT(error_of([&] { match({"lead*"}); }), HasSubstr("did you mean \"leaf*\"?"));
    EXPECT_THAT(error_of([&] { match({"*", "spine2"}); }),
                testing::EndsWith("(there are host0 to host1, leaf0 to leaf1, spine0 to spine1)"));
    EXPECT_THAT(error_of([&] { match({"leaf0", "host1"}); }), HasSubstr("leaf0 is linked to host0, spine0"));
    EXPECT_THAT(error_of([&] { match({"leaf0", "spine0", 1}); }), HasSubstr("fault.x: index = 1 matches no"));
}

TEST(TopologyFile, KeepsHostNumbersAndPassesOverProse) {
    const Topology topology = read(
        "5 3 4\r\n0 3\r\n2\r\n1 3 100Gbps 0.001ms 0\r\n0\t4 25gbps 1US 1e-3\r\n0 2 1Gbps 0 0\r\n2 3 1Gbps "
        "1ns\r\n"
        "\r\nsrc dst rate delay error_rate\r\n...\r\n2 hosts, as in the \"paper");
    EXPECT_THAT(topology.host_numbers, ElementsAre(1, 4));
    EXPECT_EQ(topology.find_host(4), 1);
    EXPECT_EQ(topology.find_host(2), std::nullopt);
    EXPECT_EQ(topology.nodes[1].name, "host4");
    EXPECT_EQ(topology.nodes[topology.leaf_of(1)].name, "leaf0");
    EXPECT_EQ(topology.nodes[4].name, "spine0");
    EXPECT_EQ(topology.host_link(0).delay, microseconds(1));
    EXPECT_EQ(topology.host_link(1).loss, 0.001);
}

TEST(TopologyFile, SaysWhichHeaderItReadAndWhatItPassedOver) {
    for (const auto& [header, name] : {std::pair{"3 1 2", "hpcc"},
                                       {"Our rack\n3 1 1 2", "ns3-datacenter"},
                                       {"3 1 1 2 25000000000 25000000000", "reverie"}}) {
        config::Remarks remarks;
        const std::string rest =
            "\n2\n0 2 25000000000.0 1us 0\n1 2 25Gbps 1us 0\n1 2 1Gbps 1us 0\n9 2 1Gbps 1us 0";
        const Topology topology = read_topology(config::TextLines::from_text(header + rest), remarks);
        ASSERT_EQ(topology.links.size(), 2);
        EXPECT_EQ(topology.host_link(0).rate, gbps(25));
        EXPECT_EQ(topology.host_link(1).rate, gbps(25));
        EXPECT_THAT(remarks.notes, ElementsAre(HasSubstr(fmt::format("read as \"{}\"", name))));
        EXPECT_THAT(remarks.warnings, ElementsAre(HasSubstr("it counts 2 links, so the 2 more from line")));
    }
}

TEST(TopologyFile, HasEverySpellingOfNs3) {
    const auto link = [](std::string_view rate, std::string_view delay) {
        return read(fmt::format("3 1 2\n2\n0 2 {} {} 0\n1 2 1Gbps 1us 0", rate, delay)).host_link(0);
    };
    for (const char* delay : {"1e-06s", "1e-03ms", "1E3ns", "+1000.0ns", "1000000ps", "1e+9fs", "0.000001",
                              "1e-6", "1.0000000000000002us", "9.999999999999999e-07s", "3.1709792e-14y"}) {
        EXPECT_EQ(link("1Gbps", delay).delay, microseconds(1)) << delay;
    }
    for (const char* rate :
         {"100000000000", "1e11", "1e+11bps", "100000000kb/s", "12500000000Bps", "1.25e10B/s", "12500000kBps",
          "12500000KB/s", "12500MBps", "12500MB/s", "12.5GBps", "12.5GB/s", "97656250Kib/s",
          "12207031.25KiB/s", "99.99999999999999Gbps"}) {
        EXPECT_EQ(link(rate, "0").rate, gbps(100)) << rate;
    }
    for (const auto& [rate, power] :
         {std::pair{"1Mib/s", 20}, {"1MiB/s", 23}, {"1Gib/s", 30}, {"1GiB/s", 33}}) {
        EXPECT_EQ(link(rate, "0").rate.bits_per_second, 1ULL << power) << rate;
    }
}

TEST(TopologyFile, NamesTheLineOfWhatIsInconsistent) {
    const std::string two = "0 2 1Gbps 1us 0\n1 2 1Gbps 1us 0\n";
    const std::vector<std::pair<std::string, std::string>> cases{
        {"", "t.txt: it is empty"},
        {"3 1 1\n2\n" + two,
         "t.txt:1: host 1 has no link; line 1: it counts 1 links, so the 1 more from line 4 on were passed"},
        {"3 1\n2\n" + two, "t.txt:1: expected `nodes switches links` or `nodes switches tors links` or"},
        {"7 2 2 1 8 H100", "t.txt:1: it counts 3 switches, but 0 are listed"},
        {"4 2 1 2\n2\n0 2 1000000000 1us 0\n", "t.txt:1: it counts 2 switches, but 1 are listed"},
        {"3 1 3\n2\n" + two + "notes", "t.txt:1: it counts 3 links, but 2 follow"},
        {"4 2 2\n2\n" + two, "t.txt:1: it counts 2 switches, but 1 are listed"},
        {"4 1 2\n2\n" + two, "t.txt:1: host 3 has no link"},
        {"4 2 2\n2 3\n" + two, "t.txt:2: switch 3 has no path"},
        {"5 2 3\n2 3\n" + two + "4 3 1Gbps 1us 0", "t.txt:5: host 4 has no path to host 0"},
        {"3 1 3\n2\n" + two + "1 2 1Gbps 1us 0",
         "t.txt:5: host 1 can have one link each to two switches, and line 4"},
        {"3 1 2\n2\nlinks\n" + two, "t.txt:3: expected a link"},
        {"3 1 2\n2\n0 3 1Gbps 1us 0", "t.txt:3: there is no node 3"},
        {"3 1 2\n2\n0 1 1Gbps 1us 0", "t.txt:3: 0 and 1 are both hosts"},
        {"3 1 2\n2\n0 2 1Gbps 1000 0",
         "t.txt:3: the delay must be at most \"1s\", and a bare number is seconds"},
        {"3 1 2\n2\n0 2 1Gbps 1us 5", "t.txt:3: the loss rate is a share"},
    };
    for (const auto& entry : cases) {
        EXPECT_THAT(error_of([&] { read(entry.first); }), testing::StartsWith(entry.second));
    }
}

TEST(TopologyFile, TheReferenceFileIsALeafSpine) {
    const char* data = std::getenv("SPINDRIFT_TEST_DATA");
    if (data == nullptr) {
        GTEST_SKIP() << "SPINDRIFT_TEST_DATA is not set";
    }
    const Topology file =
        build(fmt::format("kind='file'\nfile='{}/ns3-reference/leaf_spine_128_100G_OS2.txt'", data));
    const Topology made = leaf_spine(8, 8, 16);
    ASSERT_EQ(file.node_count(), made.node_count());
    for (NodeId node = 0; node < made.node_count(); ++node) {
        EXPECT_EQ(file.nodes[node].name, made.nodes[node].name);
        EXPECT_EQ(file.nodes[node].links, made.nodes[node].links);
    }
}

TEST(AddressPlan, GivesEachLeafASubnetOfItsOwn) {
    const std::vector<std::pair<Topology, std::string>> cases{{leaf_spine(2, 1, 2), "198.18.1.11/24"},
                                                              {leaf_spine(1, 1, 5000), "198.18.19.145/19"},
                                                              {leaf_spine(500, 1, 10), "198.18.31.59/28"},
                                                              {leaf_spine(300, 1, 127), "10.1.43.136/24"}};
    for (const auto& [topology, last] : cases) {
        const AddressPlan plan{topology};
        EXPECT_EQ(to_string(plan.address(topology.host_count() - 1)), last);
        std::set<wire::IpAddress> seen;
        for (NodeId host = 0; host < topology.host_count(); ++host) {
            const wire::IpPrefix& gateway = plan.address(topology.leaf_of(host));
            ASSERT_EQ(plan.address(host).length, gateway.length);
            ASSERT_TRUE(gateway.contains(plan.address(host).address));
            seen.insert({plan.address(host).address, gateway.address});
        }
        EXPECT_EQ(seen.size(), topology.host_count() + topology.leaf_count);
    }
}

TEST(Routing, UsesEveryParallelLinkAndLosesOneAlone) {
    const Topology topology = leaf_spine(2, 1, 1, "parallel_links=4");
    const NodeId from = topology.leaf(0);
    const NodeId to = topology.leaf(1);
    EXPECT_THAT(peers(topology, from, Routing{topology}.ports(from, to)),
                ElementsAre("spine0#0", "spine0#1", "spine0#2", "spine0#3"));
    const std::span<const LinkId> uplinks = std::span{topology.nodes[from].links}.subspan(1);
    EXPECT_THAT(peers(topology, from, Routing{topology, uplinks.subspan(2, 1)}.ports(from, to)),
                ElementsAre("spine0#0", "spine0#1", "spine0#3"));
    const Routing cut{topology, uplinks};
    EXPECT_THAT(cut.ports(from, to), IsEmpty());
}

TEST(Routing, BothEndsAgreeWhateverTheOrderOfTheFile) {
    const Topology topology =
        read("6 4 6\n2 3 4 5\n2 5 1Gbps 0\n2 4 1Gbps 0\n4 3 1Gbps 0\n3 5 1Gbps 0\n0 2 1Gbps 0\n1 3 1Gbps 0");
    EXPECT_THAT(peers(topology, 2, Routing{topology}.ports(2, 3)), ElementsAre("spine0#0", "spine1#0"));
    EXPECT_THAT(peers(topology, 3, Routing{topology}.ports(3, 2)), ElementsAre("spine0#0", "spine1#0"));
    const std::array down{topology.nodes[3].links[1]};
    EXPECT_THAT(peers(topology, 2, Routing{topology, down}.ports(2, 3)), ElementsAre("spine1#0"));
}

TEST(Routing, AFatTreeReachesAnotherPodThroughEveryCore) {
    const Topology topology = build("kind='fat-tree'\nk=16");
    ASSERT_EQ(topology.host_count(), 1024);
    const Routing routing{topology};
    const NodeId from = topology.leaf(0);
    const NodeId to = topology.leaf(127);
    std::set<std::string> cores;
    for (const PortId port : routing.ports(from, to)) {
        const NodeId agg = topology.link_at(from, port).b.node;
        for (const std::string& core : peers(topology, agg, routing.ports(agg, to))) {
            EXPECT_THAT(core, testing::StartsWith("core"));
            cores.insert(core);
        }
    }
    EXPECT_EQ(cores.size(), 64);
}

/// By the definition, with a search for each leaf.
std::vector<PortId> nearer_ports(const Topology& topology, std::span<const LinkId> down, NodeId from,
                                 NodeId leaf) {
    const auto is_up = [&](LinkId link) { return std::ranges::count(down, link) == 0; };
    std::vector<std::uint32_t> hops(topology.node_count(), topology.node_count());
    hops[leaf] = 0;
    for (std::uint32_t round = 0; round < topology.switch_count(); ++round) {
        for (LinkId link = 0; link < topology.links.size(); ++link) {
            std::uint32_t& a = hops[topology.links[link].a.node];
            std::uint32_t& b = hops[topology.links[link].b.node];
            a = is_up(link) ? std::min(a, b + 1) : a;
            b = is_up(link) ? std::min(b, a + 1) : b;
        }
    }
    std::vector<PortId> ports;
    for (std::size_t port = 0; port < topology.nodes[from].links.size(); ++port) {
        const LinkId link = topology.nodes[from].links[port];
        if (is_up(link) && hops[topology.links[link].peer_of(from).node] < hops[from]) {
            ports.push_back(static_cast<PortId>(port));
        }
    }
    return ports;
}

TEST(Routing, LeavesThatShareASearchGetTheRoutesOfTheirOwn) {
    const std::string ring =
        "8 4 8\n4 5 6 7\n0 4 1Gbps 0\n1 5 1Gbps 0\n2 6 1Gbps 0\n3 7 1Gbps 0\n"
        "4 5 1Gbps 0\n5 6 1Gbps 0\n6 7 1Gbps 0\n7 4 1Gbps 0";
    Random random{1};
    for (const Topology& topology :
         {build("kind='fat-tree'\nk=4"), leaf_spine(6, 2, 1, "parallel_links=2"), read(ring)}) {
        for (int trial = 0; trial < 20; ++trial) {
            std::vector<LinkId> down;
            for (LinkId link = 0; link < topology.links.size(); ++link) {
                if (!topology.is_host(topology.links[link].a.node) && random.chance(trial * 0.03)) {
                    down.push_back(link);
                }
            }
            const Routing routing{topology, down};
            for (NodeId from = topology.host_count(); from < topology.node_count(); ++from) {
                for (NodeId leaf = topology.leaf(0); topology.is_leaf(leaf); ++leaf) {
                    for (NodeId alike = leaf; alike < routing.end_of_alike(from, leaf); ++alike) {
                        ASSERT_EQ(routing.ports(from, leaf), nearer_ports(topology, down, from, alike));
                    }
                }
            }
        }
    }
}

TEST(IdealTime, IsTheArithmeticOfRealFraming) {
    constexpr Duration byte{8};
    const IdealTime ideal{build("kind='star'"), {}};
    EXPECT_EQ(ideal.fct(0, 1, {Op::write, 1024}), microseconds(4) + byte * 2 * (1122 + 86));
    EXPECT_EQ(ideal.fct(0, 1, {Op::send, 0}), microseconds(4) + byte * 2 * (84 + 86));
    EXPECT_EQ(ideal.fct(0, 1, {Op::send, 5, true}), microseconds(4) + byte * 2 * (94 + 86));
    EXPECT_EQ(ideal.fct(0, 1, {Op::read, 1024}), microseconds(4) + byte * 2 * (98 + 1110));
    EXPECT_EQ(ideal.fct(0, 1, {Op::write, 10'000'000}),
              microseconds(4) + byte * (10'000'000 + 9766 * 82 + 16 + 1122 + 2 * 86));
}

TEST(IdealTime, EqualsAWalkOfEveryFrameOverMixedRates) {
    constexpr std::array<std::uint64_t, 3> speeds{10, 40, 400};
    for (std::size_t mix = 0; mix < 81; ++mix) {
        const std::array rates{speeds[mix % 3], speeds[mix / 3 % 3], speeds[mix / 9 % 3], speeds[mix / 27]};
        const IdealTime ideal{
            read(fmt::format("5 3 4\n2 3 4\n0 2 {}Gbps 0\n2 4 {}Gbps 0\n4 3 {}Gbps 0\n3 1 {}Gbps 0", rates[0],
                             rates[1], rates[2], rates[3])),
            {}};
        for (const std::uint64_t size : {4, 1024, 1028, 2048, 2052, 3072, 4100, 50000}) {
            std::array<Duration, 8> free_at{};
            for (std::uint64_t sent = 0; sent < size; sent += 1024) {
                const std::uint64_t data = std::min<std::uint64_t>(1024, size - sent) + (sent == 0 ? 98 : 82);
                Duration now;
                for (std::size_t hop = 0; hop < 8; ++hop) {
                    now = free_at[hop] = std::max(now, free_at[hop]) +
                                         gbps(rates[std::min(hop, 7 - hop)]).time_for(hop < 4 ? data : 86);
                }
            }
            ASSERT_EQ(ideal.fct(0, 1, {Op::write, size}), free_at.back()) << mix << ' ' << size;
        }
    }
}

TEST(IdealTime, TakesThePathThatIsFastestForTheSize) {
    const std::string narrow = "rate='10Gbps'\n";
    const std::string lengthy = "delay='10us'\n";
    const IdealTime both{leaf_spine(2, 2, 1,
                                    "[topology.link.a]\nto='spine0'\n" + narrow +
                                        "[topology.link.b]\nto='spine1'\n" + lengthy),
                         {}};
    const IdealTime near{leaf_spine(2, 1, 1, "fabric_" + narrow), {}};
    EXPECT_EQ(both.fct(0, 1, {Op::write, 64}), near.fct(0, 1, {Op::write, 64}));
    // Together the paths are wider than the last link, which is busy from the first frame by the near one on.
    const Duration first = microseconds(4) + Duration{8 + 80 + 80} * 1122;
    const Duration ack = microseconds(4) + Duration{8 + 80} * 2 * 86;
    EXPECT_EQ(both.fct(0, 1, {Op::write, 1 << 20}), first + Duration{8} * (1024 * 1106 + 16) + ack);
}

}  // namespace
}  // namespace spindrift::apps
