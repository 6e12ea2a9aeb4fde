#include "common/wire/icmp.hpp"
#include "tests/switch/rig.hpp"

namespace spindrift::test {
namespace {

using switching::Settings;

class Neighbours : public SwitchTest {};
ON_BOTH_LAYOUTS(Neighbours);

/// One IP version's addresses.
struct Plan {
    const char* gateway;
    const char* host;
    const char* far_host;
    const char* uplink;
    const char* peer;

    Headers host_to_gateway() const {
        return {.source_mac = mac(10),
                .destination_mac = switch_mac,
                .source = ip(host),
                .destination = ip(gateway)};
    }
    Headers peer_to_uplink() const {
        return {.source_mac = mac(20),
                .destination_mac = switch_mac,
                .source = ip(peer),
                .destination = ip(uplink)};
    }
    Headers down() const {
        return {.source_mac = mac(20),
                .destination_mac = switch_mac,
                .source = ip(far_host),
                .destination = ip(host)};
    }
    Headers up() const {
        return {.source_mac = mac(10),
                .destination_mac = switch_mac,
                .source = ip(host),
                .destination = ip(far_host)};
    }

    /// Port 2 has to resolve its peer.
    Settings tor() const {
        Settings settings = tor_with(1);
        settings.ports[2].peer_mac.reset();
        settings.ports[2].addresses = {prefix("192.0.2.1/30"), prefix("2001:db8:f::1/64")};
        settings.ports[2].peer = ip(peer);
        return settings;
    }
};

constexpr std::array<Plan, 2> plans{{
    {"198.18.0.1", "198.18.0.10", "198.18.1.10", "192.0.2.1", "192.0.2.2"},
    {"2001:db8::1", "2001:db8::10", "2001:db8:1::10", "2001:db8:f::1", "2001:db8:f::2"},
}};

TEST_P(Neighbours, TheGatewayAnswersAndLearns) {
    for (const Plan& plan : plans) {
        Rig rig{laid_out(plan.tor())};
        const Headers asking = plan.host_to_gateway();
        EXPECT_EQ(rig.inject(1, neighbour_request(asking)),
                  (Output{{0, neighbour_request(asking)}, {1, neighbour_reply(reversed(asking), true)}}));
        EXPECT_EQ(rig.inject(2, roce_frame(plan.down())),
                  (Output{{1, roce_frame(routed(plan.down(), mac(10)))}}));
        EXPECT_EQ(rig.drops(), DropCounts{});
        rig.run_until_idle();
        EXPECT_EQ(rig.now(), Time{});
    }
}

TEST_P(Neighbours, AnswersAPingToAnyOfItsAddressesFromAnyPort) {
    for (const Plan& plan : plans) {
        Rig rig{laid_out(plan.tor())};
        for (const char* address : {plan.gateway, plan.uplink}) {
            Headers ping = plan.host_to_gateway();
            ping.destination = ip(address);
            for (const PortId port : {PortId{1}, PortId{2}}) {
                EXPECT_EQ(rig.inject(port, echo_request(ping)), (Output{{port, echo_reply(reversed(ping))}}));
            }
        }
        EXPECT_EQ(rig.inject(1, udp_frame(plan.host_to_gateway())), Output{});
        EXPECT_EQ(rig.drops(), (DropCounts{{"unsupported", 1}}));
        EXPECT_EQ(rig.snapshot().counters.local_packets, 4);
    }
}

TEST_P(Neighbours, AnswersAPingToItsLinkLocalAddress) {
    Rig rig{laid_out(plans[1].tor())};
    Headers ping = plans[1].host_to_gateway();
    ping.source = wire::link_local_address(mac(10));
    ping.destination = wire::link_local_address(switch_mac);
    for (const PortId port : {PortId{1}, PortId{2}}) {
        EXPECT_EQ(rig.inject(port, echo_request(ping)), (Output{{port, echo_reply(reversed(ping))}}));
    }
}

TEST_P(Neighbours, HoldsPacketsInOrderUntilTheHostAnswers) {
    for (const Plan& plan : plans) {
        Rig rig{laid_out(plan.tor())};
        const FrameBytes request = neighbour_request(reversed(plan.host_to_gateway()));
        EXPECT_EQ(rig.inject(2, {roce_frame(plan.down(), 4), roce_frame(plan.down(), 8)}),
                  (Output{{0, request}, {1, request}}));
        EXPECT_EQ(rig.run_for(milliseconds(10)), (Output{{0, request}, {1, request}}));
        const Headers after = routed(plan.down(), mac(10));
        EXPECT_EQ(rig.inject(1, neighbour_reply(plan.host_to_gateway())),
                  (Output{{1, roce_frame(after, 4)}, {1, roce_frame(after, 8)}}));
        EXPECT_EQ(rig.run_until_idle(), Output{});
        EXPECT_EQ(rig.drops(), DropCounts{});
    }
}

TEST_P(Neighbours, ResolvesAPeerAndFollowsItsNewMac) {
    for (const Plan& plan : plans) {
        Rig rig{laid_out(plan.tor())};
        Headers peer = plan.peer_to_uplink();
        EXPECT_EQ(rig.inject(0, roce_frame(plan.up())), (Output{{2, neighbour_request(reversed(peer))}}));
        const Output first{{2, roce_frame(routed(plan.up(), mac(20)))}};
        EXPECT_EQ(rig.inject(2, neighbour_reply(peer)), first);
        EXPECT_EQ(rig.inject(0, roce_frame(plan.up())), first);

        peer.source_mac = mac(21);
        EXPECT_EQ(rig.inject(2, neighbour_request(peer)),
                  (Output{{2, neighbour_reply(reversed(peer), true)}}));
        EXPECT_EQ(rig.inject(0, roce_frame(plan.up())),
                  (Output{{2, roce_frame(routed(plan.up(), mac(21)))}}));
    }
}

TEST_P(Neighbours, ChecksAnOldPeerWithoutStoppingAndForgetsADeadOne) {
    const Plan& plan = plans[0];
    Rig rig{laid_out(plan.tor())};
    rig.inject(2, neighbour_request(plan.peer_to_uplink()));
    rig.run_for(seconds(31));
    const Sent request{2, neighbour_request(reversed(plan.peer_to_uplink()))};
    const Sent data{2, roce_frame(routed(plan.up(), mac(20)))};
    const Output output = rig.inject(0, roce_frame(plan.up()));
    EXPECT_TRUE(std::ranges::is_permutation(output, Output{request, data}));
    rig.run_until_idle();
    EXPECT_EQ(rig.inject(0, roce_frame(plan.up())), Output{request});
}

TEST_P(Neighbours, AsksAgainAtOnceWhenAPortComesUp) {
    const Plan& plan = plans[0];
    Rig rig{laid_out(plan.tor())};
    rig.set_link(1, false);
    rig.inject(2, roce_frame(plan.down()));
    const FrameBytes request = neighbour_request(reversed(plan.host_to_gateway()));
    EXPECT_EQ(rig.set_link(1, true), (Output{{0, request}, {1, request}}));
}

TEST_P(Neighbours, HoldsOnlySoManyPacketsForOnlySoLong) {
    Rig rig{laid_out(plans[1].tor())};
    rig.inject(2, std::vector(1030, roce_frame(plans[1].down())));
    EXPECT_EQ(rig.held_packets(), 1024);
    Headers sweep = plans[1].down();
    for (int host = 1000; host < 1300; ++host) {
        sweep.destination = ip("2001:db8::" + std::to_string(host));
        rig.inject(2, roce_frame(sweep));
    }
    EXPECT_EQ(rig.held_packets(), 1024 + 255);
    rig.run_for(seconds(1));
    EXPECT_EQ(rig.held_packets(), 0);
    EXPECT_EQ(rig.drops(), (DropCounts{{"no_neighbour", 1330}}));
    rig.run_until_idle();
}

TEST_P(Neighbours, RoutesIntoTheVlanThatAHostIsIn) {
    for (const Plan& plan : plans) {
        Settings settings = plan.tor();
        settings.ports[1].vlan = 10;
        Rig rig{laid_out(settings)};
        Headers asking = reversed(plan.host_to_gateway());
        const FrameBytes untagged = neighbour_request(asking);
        asking.vlan = 10;
        asking.pcp = control_priority;
        EXPECT_EQ(rig.inject(2, roce_frame(plan.down())),
                  (Output{{0, neighbour_request(asking)}, {0, untagged}, {1, untagged}}));
        Headers after = routed(plan.down(), mac(10));
        EXPECT_EQ(rig.inject(1, neighbour_reply(plan.host_to_gateway())), (Output{{1, roce_frame(after)}}));

        // The host moves behind the trunk.
        rig.inject(0, neighbour_reply(reversed(asking)));
        after.vlan = 10;
        after.pcp = default_roce_priority;
        EXPECT_EQ(rig.inject(2, roce_frame(plan.down())), (Output{{0, roce_frame(after)}}));
    }
}

TEST_P(Neighbours, StaticOnesNeedNoFrameAndIgnoreTheWire) {
    for (const Plan& plan : plans) {
        Settings settings = plan.tor();
        settings.neighbours = {{ip(plan.host), mac(11), 1}, {ip(plan.peer), mac(21)}};
        Rig rig{laid_out(settings)};
        rig.inject(0, neighbour_request(plan.host_to_gateway()));
        rig.run_for(seconds(1000));
        EXPECT_EQ(rig.inject(2, roce_frame(plan.down())),
                  (Output{{1, roce_frame(routed(plan.down(), mac(11)))}}));
        EXPECT_EQ(rig.inject(0, roce_frame(plan.up())),
                  (Output{{2, roce_frame(routed(plan.up(), mac(21)))}}));
        EXPECT_EQ(rig.run_until_idle(), Output{});
    }
}

TEST_P(Neighbours, AHostPortWithAPeerIsRouted) {
    Settings settings = tor_with(1);
    settings.ports[1].peer_mac = mac(11);
    settings.routes.push_back({prefix("198.18.0.10/32"), {1}});
    Rig rig{laid_out(settings)};
    const Headers down = plans[0].down();
    EXPECT_EQ(rig.inject(2, roce_frame(down)), (Output{{1, roce_frame(routed(down, mac(11)))}}));
    EXPECT_EQ(rig.inject(0, udp_frame(routed(down, mac(11)))), Output{});
}

}  // namespace
}  // namespace spindrift::test
