// Route notices, in a ToR whose host is on port 0 and whose uplinks are ports 2 to 4.
#include <set>

#include "common/wire/route_notice.hpp"
#include "tests/switch/rig.hpp"

namespace spindrift::test {
namespace {

using wire::RouteNotice;
using Ports = std::set<PortId>;

class Withdrawal : public SwitchTest {
protected:
    void start(const std::string& load_balancer = "random") {
        switching::Settings settings = tor_with(3);
        settings.load_balancer = load_balancer;
        settings.routes.push_back({prefix("198.18.7.0/24"), {2}});
        rig.emplace(laid_out(settings));
    }

    static FrameBytes notice(const char* text, bool is_reachable, const wire::MacAddress& from = switch_mac) {
        const RouteNotice frame{{RouteNotice::destination, from, RouteNotice::ethertype},
                                prefix(text),
                                static_cast<std::uint8_t>(is_reachable)};
        const auto bytes = std::as_bytes(std::span{&frame, 1});
        return {bytes.begin(), bytes.end()};
    }

    Output hear(PortId port, const char* text, bool is_reachable) {
        return rig->inject(port, notice(text, is_reachable, spine_mac(port)));
    }

    Ports ports_to(const char* destination) {
        Headers headers{.source_mac = mac(10),
                        .destination_mac = switch_mac,
                        .source = ip("198.18.0.10"),
                        .destination = ip(destination)};
        Ports ports;
        for (int flow = 0; flow < 64; ++flow, ++headers.source_port) {
            ports.insert(rig->inject(0, udp_frame(headers)).at(0).port);
        }
        return ports;
    }

    std::optional<Rig> rig;
};

ON_BOTH_LAYOUTS(Withdrawal);

TEST_P(Withdrawal, OnlyThatPrefixAvoidsTheNeighbourAndOnlyUntilItIsBack) {
    start();
    EXPECT_EQ(hear(3, "198.18.1.0/24", false), Output{});
    EXPECT_EQ(ports_to("198.18.1.10"), (Ports{2, 4}));
    EXPECT_EQ(ports_to("198.18.2.10"), (Ports{2, 3, 4}));
    hear(3, "198.18.1.0/24", true);
    EXPECT_EQ(ports_to("198.18.1.10"), (Ports{2, 3, 4}));
}

TEST_P(Withdrawal, ItLapsesUnlessItIsRepeated) {
    start();
    for (int repeat = 0; repeat < 8; ++repeat) {
        hear(3, "198.18.1.0/24", false);
        rig->run_for(milliseconds(100));
        EXPECT_EQ(ports_to("198.18.1.10"), (Ports{2, 4}));
    }
    rig->run_for(milliseconds(300));
    EXPECT_EQ(ports_to("198.18.1.10"), (Ports{2, 3, 4}));
}

TEST_P(Withdrawal, TheLastPathIsKeptAndTheNewsIsPassedOn) {
    start();
    const FrameBytes lost = notice("198.18.7.0/24", false);
    EXPECT_EQ(hear(2, "198.18.7.0/24", false), (Output{{3, lost}, {4, lost}}));
    EXPECT_EQ(ports_to("198.18.7.10"), Ports{2});
}

TEST_P(Withdrawal, ALostLinkIsToldToTheOtherSwitchesUntilItIsBack) {
    start();
    const FrameBytes lost = notice("198.18.7.0/24", false);
    const FrameBytes back = notice("198.18.7.0/24", true);
    EXPECT_EQ(rig->set_link(2, false), (Output{{3, lost}, {4, lost}}));
    EXPECT_EQ(rig->run_for(milliseconds(150)), (Output{{3, lost}, {4, lost}}));
    EXPECT_EQ(rig->set_link(2, true), (Output{{2, back}, {3, back}, {4, back}}));
    EXPECT_EQ(rig->run_for(seconds(1)), Output{});
}

TEST_P(Withdrawal, AHostCannotWithdrawARoute) {
    start();
    EXPECT_EQ(hear(0, "198.18.7.0/24", false), Output{});
}

TEST_P(Withdrawal, ASwitchThatSpraysNothingTakesNoPart) {
    start("ecmp");
    hear(3, "198.18.1.0/24", false);
    EXPECT_EQ(ports_to("198.18.1.10"), (Ports{2, 3, 4}));
    EXPECT_EQ(rig->set_link(2, false), Output{});
}

}  // namespace
}  // namespace spindrift::test
