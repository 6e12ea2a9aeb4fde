#include "switch/config/config.hpp"

#include <gmock/gmock.h>

#include "tests/switch/rig.hpp"

namespace spindrift::test {
namespace {

using namespace switching;

constexpr std::string_view tor = R"([switch]
gateway = ["198.18.0.1/24", "2001:db8::1/64"]
[port.host0]
vlan = 10
[port.up0]
role = "fabric"
peer_mac = "02:00:00:00:02:00"
[port.up1]
role = "fabric"
address = "192.0.2.1/30"
peer = "192.0.2.2"
[route.default]
prefix = "0.0.0.0/0"
ports = ["up1", "up0"]
[neighbour.server]
address = "198.18.0.10"
mac = "02:00:00:00:00:10"
port = "host0"
[class.training]
load_balancer = "ecmp"
)";

Settings read(const std::vector<std::string>& overrides = {}) {
    auto document = config::Document::from_text(tor, "tor.toml", overrides);
    Config config;
    document.read(config);
    config.settings.classes = {{"training", 32}};
    return resolve(config, document);
}

constexpr const char* group = R"(multicast.g={address="198.19.0.1", members=[
    {address="198.18.0.10", qpn=17}, {address="198.18.1.10", qpn=18, va="0xffff800000001000", rkey=0x1234}]})";

TEST(SwitchConfig, DeclaresGroups) {
    const DeclaredGroup declared = read({group, "multicast.g.ports=up1"}).groups.at(0);
    EXPECT_EQ(declared.ports, std::vector<PortId>{2});
    EXPECT_EQ(declared.members.at(1).va, 0xffff800000001000);
    for (const auto& [change, message] :
         {std::pair{"multicast.g.address=198.18.0.1", "switch's own"},
          {"multicast.g.address=239.0.0.1", "unicast"},
          {"multicast.g.address=198.18.1.10", "address of group"},
          {"multicast.g.address=2001:db8:1::1", "IP version"},
          {"multicast.g.members.1.address=198.18.0.10", "twice"},
          {"multicast.g.ports=host0", "not a fabric port"},
          {"switch.cepheus.max_groups=0", "max_groups"},
          {"route.default.prefix=198.18.2.0/24", "no route to 198.18.1.10"}}) {
        const std::vector<std::string> overrides{group, change};
        EXPECT_THAT([&] { read(overrides); },
                    testing::ThrowsMessage<config::Error>(testing::HasSubstr(message)));
    }
}

TEST(SwitchConfig, TurnsNamesIntoPortsAndClasses) {
    const Settings settings = read();
    EXPECT_EQ(settings.gateways.size(), 2);
    EXPECT_EQ(settings.routes.at(0).ports, (std::vector<PortId>{2, 1}));
    EXPECT_EQ(settings.neighbours.at(0).port, 0);
    EXPECT_EQ(settings.class_balancers.at(0).dscp, 32);
    HeapPool pool;
    EXPECT_NO_THROW(make_shard(settings, 0, pool));
    EXPECT_THROW(make_shard(settings, 1, pool), std::invalid_argument);
}

TEST(SwitchConfig, WarnsOfABufferThatCannotBeLossless) {
    const auto warnings = [](const std::vector<std::string>& overrides) {
        auto document = config::Document::from_text(tor, "tor.toml", overrides);
        Config config;
        document.read(config);
        resolve(config, document);
        return document.warnings();
    };
    EXPECT_THAT(warnings({"switch.buffer=1MiB", "port.up0.rate=100Gbps"}), testing::IsEmpty());
    EXPECT_THAT(warnings({"switch.buffer=1MiB", "port.up0.rate=100Gbps", "port.up0.delay=50us"}),
                testing::ElementsAre(testing::HasSubstr("switch.buffer: 1024KiB cannot be lossless")));
    EXPECT_THAT(warnings({"switch.buffer=64KiB", "switch.pfc.enabled=false"}), testing::IsEmpty());
}

TEST(SwitchConfig, ClassesOfOnePriorityAgreeOnLossless) {
    auto document = config::Document::from_text(tor, "tor.toml");
    Config config;
    document.read(config);
    config.settings.classes = {{"storage", 8, 4, true}, {"training", 32, 4, false}};
    EXPECT_THAT([&] { resolve(config, document); },
                testing::ThrowsMessage<config::Error>(testing::HasSubstr(
                    R"(class.training.lossless: class "storage" makes priority 4 lossless)")));
}

TEST(SwitchConfig, NamesTheKeyAtFault) {
    const std::vector<std::pair<std::vector<std::string>, std::string>> cases{
        {{"route.default.ports=up2"},
         R"(route.default.ports: expected the name of a port, got "up2"; did you)"},
        {{"route.default.ports=host0"}, "route.default.ports: path 0 has no next hop"},
        {{"route.default.prefix=198.18.1.1/24"}, "the network is 198.18.1.0/24"},
        {{"route.b.prefix=0.0.0.0/0", "route.b.ports=up0"}, "route.b.prefix: another route has the same"},
        {{"port.up0.vlan=5"}, "port.up0.vlan: a routed port is in no VLAN"},
        {{"port.up1.peer_mac=02:00:00:00:03:00"}, "tor.toml:11: port.up1.peer: give either"},
        {{"port.up1.peer=192.0.2.5"}, "port.up1.peer: the port needs an address in the same subnet"},
        {{"port.up1.peer=192.0.2.1"}, "port.up1.peer: this is the port's own address"},
        {{"port.up0.address=198.18.0.2/24"}, "port.up0.address: the subnet of 198.18.0.2/24 is already"},
        {{"switch.mac=01:00:00:00:00:00"}, "switch.mac: expected a unicast MAC"},
        {{"switch.load_balancer=emcp"}, R"(switch.load_balancer: expected "ecmp")"},
        {{"switch.ecn.kmin=2MB", "switch.ecn.kmax=1MB"}, "switch.ecn.kmin: expected at most kmax"},
        {{"switch.pfc.alpha=0"}, "switch.pfc.alpha: expected"},
        {{"switch.priority_weights=[1,2]"}, "switch.priority_weights: expected eight"},
        {{"neighbour.server.address=198.18.9.1"},
         "neighbour.server.address: expected an address in the subnet"},
    };
    for (const auto& refused : cases) {
        EXPECT_THAT([&] { read(refused.first); },
                    testing::ThrowsMessage<config::Error>(testing::HasSubstr(refused.second)));
    }
}

}  // namespace
}  // namespace spindrift::test
