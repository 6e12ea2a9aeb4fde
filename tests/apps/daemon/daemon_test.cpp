// What the daemons do before and after DPDK runs. The system tests cover the rest.
#include <gmock/gmock.h>

#include "apps/cli/options.hpp"
#include "apps/daemon/rnic_daemon.hpp"
#include "apps/daemon/switch_daemon.hpp"

namespace spindrift::apps {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr std::string_view three_ports = R"(
port.a.device = "net_null0"
port.b.device = "net_null1"
port.c.device = "net_pcap0,tx_pcap=c.pcap"
)";

constexpr std::string_view sender = R"(
port.eth0 = {device = "net_null0", address = "198.18.0.10/24"}
workload.bulk = {kind = "stream", to = "198.18.0.11", count = 1}
)";

template <typename SomeDaemon>
Placement place(std::string_view text, const std::vector<std::string>& overrides = {}) {
    auto document = config::Document::from_text(text, "/etc/node.toml", overrides);
    return SomeDaemon{}.configure(document, "/etc/node.toml", Clock::live).placement;
}

template <typename SomeDaemon>
std::string refusal(std::string_view text, const std::vector<std::string>& overrides) {
    try {
        place<SomeDaemon>(text, overrides);
    } catch (const config::Error& error) {
        return error.what();
    }
    return "no error";
}

std::vector<int> cpus_of_ports(const std::vector<std::string>& overrides) {
    const Placement placement = place<SwitchDaemon>(three_ports, overrides);
    std::vector<int> cpus;
    cpus.reserve(placement.devices.size());
    for (const dpdk::DeviceSettings& device : placement.devices) {
        cpus.push_back(placement.dpdk.lcores.at(device.lcores.at(0)));
    }
    return cpus;
}

TEST(Options, WhatFollowsTheSeparatorIsForTheEal) {
    const Options options = parse_options(std::vector<std::string>{
        "--config=a.toml", "--set", "a=1", "--set", "b=2", "--duration", "1.5s", "--", "--help", "-m1"});
    EXPECT_EQ(options.action, Options::Action::run);
    EXPECT_THAT(options.overrides, ElementsAre("a=1", "b=2"));
    EXPECT_EQ(options.duration, milliseconds(1500));
    EXPECT_THAT(options.eal_arguments, ElementsAre("--help", "-m1"));
}

TEST(Options, AStrayOrMisspeltArgumentIsRefused) {
    EXPECT_THAT([] { parse_options(std::vector<std::string>{"a.toml"}); },
                ThrowsMessage<config::Error>(HasSubstr("after --config")));
    EXPECT_THAT([] { parse_options(std::vector<std::string>{"--confg", "a.toml"}); },
                ThrowsMessage<config::Error>(HasSubstr("did you mean --config?")));
}

TEST(NodeConfig, PortsAreSpreadAroundThoseThatNameTheirLcore) {
    EXPECT_THAT(cpus_of_ports({"dpdk.lcores=[4,6]"}), ElementsAre(4, 6, 4));
    EXPECT_THAT(cpus_of_ports({"dpdk.lcores=[4,6]", "port.b.lcore=4", "port.c.lcore=4"}),
                ElementsAre(6, 4, 4));
    EXPECT_THAT(cpus_of_ports({"port.c.lcore=3"}), ElementsAre(3, 3, 3));
    EXPECT_THAT(place<RnicDaemon>(sender, {"dpdk.lcores=[4,6]", "port.eth0.queues=1"}).dpdk.lcores,
                ElementsAre(4));
}

TEST(NodeConfig, EachQueueHasAnLcoreOfItsOwn) {
    const Placement wide =
        place<SwitchDaemon>(three_ports, {"dpdk.lcores=[4,5,6]", "port.b.queues=3", "port.b.lcore=6"});
    EXPECT_THAT(wide.dpdk.lcores, ElementsAre(4, 6, 5));
    EXPECT_THAT(wide.devices[1].lcores, ElementsAre(1, 2, 0));
    EXPECT_THAT(place<RnicDaemon>(sender, {"dpdk.lcores=[4,6]"}).devices[0].lcores, ElementsAre(0, 1));
    EXPECT_THAT(refusal<SwitchDaemon>(three_ports, {"dpdk.lcores=[4,5]", "port.a.queues=3"}),
                HasSubstr("3 queues need as many CPUs in dpdk.lcores, which has 2"));
}

TEST(RnicConfig, AWorkloadNeedsAPortThatReachesItsPeer) {
    const std::string two_ports =
        std::string{sender} + R"(port.eth1 = {device = "net_null1", address = "198.18.1.10/24"})";
    EXPECT_EQ(refusal<RnicDaemon>(two_ports, {"workload.bulk.to=198.18.1.11"}), "no error");
    EXPECT_THAT(refusal<RnicDaemon>(two_ports, {"workload.bulk.port=eth1"}),
                HasSubstr("has no way to 198.18.0.11"));
    EXPECT_THAT(refusal<RnicDaemon>(two_ports, {"port.eth1.address=198.18.0.10/24"}),
                HasSubstr("already has"));
}

TEST(NodeConfig, ADevicesFilesAreRelativeToTheConfig) {
    EXPECT_EQ(place<SwitchDaemon>(three_ports).devices[2].spec.get("tx_pcap"), "/etc/c.pcap");
}

TEST(NodeConfig, KeysThatContradictEachOtherAreRefused) {
    const auto refused = [](const std::vector<std::string>& set) {
        return refusal<SwitchDaemon>(three_ports, set);
    };
    EXPECT_THAT(refused({"name=../up"}), HasSubstr("without \"/\""));
    EXPECT_THAT(refused({"port.b.device=net_null0"}), HasSubstr("port \"a\" already has the device"));
    EXPECT_THAT(refused({"port.b.device=net_pcap1,rx_pcap=/etc/c.pcap"}), HasSubstr("would erase it"));
    EXPECT_THAT(refused({"dpdk.lcores=1", "port.a.lcore=0"}), HasSubstr("one of dpdk.lcores"));
    EXPECT_THAT(refused({"class.a.dscp=1", "class.b.dscp=1"}), HasSubstr("already has DSCP 1"));
}

TEST(RnicConfig, AWorkloadThatCannotRunIsRefused) {
    const auto refused = [](const std::vector<std::string>& set) { return refusal<RnicDaemon>(sender, set); };
    EXPECT_THAT(refused({"workload.bulk.to=198.18.1.11"}), HasSubstr("no gateway"));
    EXPECT_THAT(refused({"workload.bulk.to=2001:db8::11"}), HasSubstr("needs an IPv6 address"));
    EXPECT_THAT(refused({"workload.bulk.class=gold"}), HasSubstr("there is no [class.NAME]"));
    EXPECT_THAT(refused({"port.eth0.mtu=1500", "rnic.path_mtu=4096"}), HasSubstr("the most is 1024"));
}

}  // namespace
}  // namespace spindrift::apps
