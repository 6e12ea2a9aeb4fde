// Themis and its baselines in one ToR with four uplinks, whose host on port 0 is the receiver.
#include <set>

#include <fmt/core.h>

#include "common/wire/cm.hpp"
#include "common/wire/icrc.hpp"
#include "switch/balance/schemes/themis/settings.hpp"
#include "tests/switch/rig.hpp"

namespace spindrift::test {
namespace {

using namespace wire;
using Lines = std::vector<std::string>;
using switching::Settings;
using ThemisSettings = switching::themis::Settings;

constexpr PortId first_uplink = 2;
constexpr Duration timeout = microseconds(100);

struct Connection {
    Qpn receiver = 0x11;
    Qpn sender = 0x22;
    std::uint16_t request_port = 0xc001;
    std::uint16_t feedback_port = 0xc001;
    bool ipv6 = false;
};

Headers upward(const Connection& qp = {}) {
    return {.source_mac = mac(1),
            .destination_mac = switch_mac,
            .source = ip(qp.ipv6 ? "2001:db8::10" : "198.18.0.10"),
            .destination = ip(qp.ipv6 ? "2001:db8:1::10" : "198.18.1.10"),
            .traffic_class = traffic_class(26, Ecn::ect0),
            .source_port = qp.feedback_port};
}

Headers downward(const Connection& qp) {
    Headers headers = upward(qp);
    std::swap(headers.source, headers.destination);
    headers.source_port = qp.request_port;
    return headers;
}

FrameBytes request(const Headers& headers, std::uint32_t psn, Qpn qpn = 0x11, std::size_t length = 64) {
    return roce_frame(headers, Bth::make(Opcode::write_middle, qpn, Psn{psn}), pattern(length));
}

FrameBytes feedback(const Connection& qp, Syndrome syndrome, std::uint32_t psn) {
    FrameBytes body(sizeof(Aeth));
    store(body.data(), Aeth::make(syndrome, 7));
    return roce_frame(upward(qp), Bth::make(Opcode::acknowledge, qp.sender, Psn{psn}), body);
}

std::uint64_t count_of(Rig& rig, std::string_view name) {
    const Counts counts = rig.snapshot().scheme_counts;
    return counts.at(std::ranges::find(counts, name, &Count::name) - counts.begin()).value;
}

class Spraying : public SwitchTest {
protected:
    void start(const std::string& scheme = "themis",
               const ThemisSettings& themis = {.tail_timeout = timeout}) {
        Settings settings = tor_with(4);
        settings.load_balancer = scheme;
        settings.schemes.of<ThemisSettings>() = themis;
        settings.neighbours = {{ip("198.18.0.10"), mac(1), 0}, {ip("2001:db8::10"), mac(1), 0}};
        rig.emplace(laid_out(settings));
    }

    /// What leaves by the uplinks.
    static Lines lines(Output output) {
        Lines lines;
        for (Sent& sent : output) {
            if (const Frame frame = parsed(sent.frame); sent.port >= first_uplink) {
                EXPECT_TRUE(icrc_is_valid(frame));
                lines.push_back(fmt::format("{} {}",
                                            is_ack(frame.extension<Aeth>().syndrome()) ? "ack" : "nak",
                                            frame.bth().psn().value()));
            }
        }
        return lines;
    }

    /// Each by the uplink of its lane.
    Lines arrive(std::initializer_list<std::uint32_t> psns, const Connection& qp = {}) {
        Output all;
        for (const std::uint32_t psn : psns) {
            const auto port = static_cast<PortId>(first_uplink + psn % 4);
            std::ranges::move(rig->inject(port, request(downward(qp), psn, qp.receiver)),
                              std::back_inserter(all));
        }
        return lines(all);
    }
    Lines nak(std::uint32_t psn, const Connection& qp = {}) {
        return lines(rig->inject(0, feedback(qp, Syndrome::sequence_error, psn)));
    }
    Lines ack(std::uint32_t psn, const Connection& qp = {}) {
        return lines(rig->inject(0, feedback(qp, Syndrome::ack, psn)));
    }
    Lines wait(Duration span) { return lines(rig->run_for(span)); }

    std::vector<PortId> ports_of(std::uint32_t count) {
        std::vector<PortId> ports(count);
        for (std::uint32_t psn = 0; psn < count; ++psn) {
            ports[psn] = rig->inject(0, request(upward(), psn)).at(0).port;
        }
        return ports;
    }

    std::optional<Rig> rig;
};

ON_BOTH_LAYOUTS(Spraying);

TEST_P(Spraying, ThemisTakesTheUplinksInTheOrderOfThePsnsAndTheLiveOnesEvenly) {
    start();
    const std::vector<PortId> ports = ports_of(8);
    for (std::size_t psn = 1; psn < ports.size(); ++psn) {
        EXPECT_EQ(ports[psn] - first_uplink, (ports[0] - first_uplink + psn) % 4);
    }
    rig->set_link(3, false);
    const std::vector<PortId> after = ports_of(120);
    for (const int port : {2, 4, 5}) {
        EXPECT_EQ(std::ranges::count(after, port), 40);
    }
}

TEST_P(Spraying, EverySchemeSpreadsRequestsAndKeepsUnknownFeedbackOnOnePath) {
    for (const char* scheme : {"themis", "random", "adaptive"}) {
        start(scheme);
        const std::vector<PortId> ports = ports_of(100);
        EXPECT_EQ(std::set(ports.begin(), ports.end()).size(), 4) << scheme;
        std::set<PortId> used;
        for (std::uint32_t psn = 0; psn < 20; ++psn) {
            used.insert(rig->inject(0, feedback({}, Syndrome::ack, psn)).at(0).port);
        }
        EXPECT_EQ(used.size(), 1) << scheme;
    }
}

TEST_P(Spraying, AcksAreSpreadUntilTheirQpHasResponsesToOvertake) {
    start();
    arrive({0, 1, 2, 3, 4, 5, 6, 7});
    const auto ports_of_acks = [&](std::uint32_t first) {
        std::set<PortId> used;
        for (std::uint32_t psn = first; psn < first + 4; ++psn) {
            used.insert(rig->inject(0, feedback({}, Syndrome::ack, psn)).at(0).port);
        }
        return used.size();
    };
    EXPECT_EQ(ports_of_acks(0), 4);
    rig->inject(
        2, roce_frame(downward({}), Bth::make(Opcode::read_request, 0x11, Psn{8}), pattern(sizeof(Reth))));
    EXPECT_EQ(ports_of_acks(4), 1);
}

TEST_P(Spraying, AdaptiveAvoidsAQueueOnAnyShard) {
    Settings settings = tor_with(2);
    settings.load_balancer = "adaptive";
    settings.ports[2].rate = mbps(1);
    rig.emplace(laid_out(settings));
    for (std::uint32_t psn = 0; psn < 100; ++psn) {
        rig->inject(0, request(upward(), psn));
        rig->run_for(microseconds(100));
    }
    EXPECT_GE(rig->snapshot().ports[3].counters.tx_packets, 85);
}

TEST_P(Spraying, EachLaneGetsASourcePortAndACorruptPacketStaysCorrupt) {
    start("themis", {.mode = switching::themis::Mode::source_port});
    for (const bool ipv6 : {false, true}) {
        for (std::uint32_t psn = 0; psn < 70; ++psn) {
            FrameBytes frame = request(upward({.ipv6 = ipv6}), psn, 0x11, 4 + psn * 60UL);
            const bool is_corrupt = psn % 7 == 6;
            frame[frame.size() - 5] ^= std::byte{is_corrupt};
            Output output = rig->inject(0, frame);
            EXPECT_EQ(parsed(output.at(0).frame).udp().source_port.get(), 0xc001 + psn % 4);
            EXPECT_EQ(icrc_is_valid(parsed(output.at(0).frame)), !is_corrupt);
        }
    }
}

TEST_P(Spraying, ANakForALatePacketBecomesAnAckOrNothing) {
    for (const bool ipv6 : {false, true}) {
        start();
        const Connection qp{.ipv6 = ipv6};
        arrive({0, 2, 4}, qp);
        EXPECT_EQ(nak(1, qp), Lines{"ack 0"});
        EXPECT_EQ(arrive({1}, qp), Lines{});
        EXPECT_EQ(ack(2, qp), Lines{"ack 2"});
        arrive({3, 7}, qp);  // Both have passed before the NAK that packet 4 caused is here.
        EXPECT_EQ(nak(3, qp), Lines{});
        EXPECT_EQ(count_of(*rig, "naks_blocked"), 2);
    }
}

TEST_P(Spraying, ANakPassesIfItsLaneHasMovedOnOrItsPacketWentDownInOrder) {
    start();
    arrive({0, 2, 3, 4, 5});
    EXPECT_EQ(nak(1), Lines{"nak 1"});
    arrive({1, 6, 7});
    EXPECT_EQ(nak(6), Lines{"nak 6"});
}

TEST_P(Spraying, AGeneratedNakIsTheReceiversOwnToTheByte) {
    start("ecmp");
    const Output own = rig->inject(0, feedback({}, Syndrome::sequence_error, 1));
    start();
    arrive({0, 2});
    nak(1);
    EXPECT_EQ(arrive({3, 4}), Lines{});
    EXPECT_EQ(rig->inject(3, request(downward({}), 5)).back(), own.at(0));
    EXPECT_EQ(arrive({9}), Lines{});
}

TEST_P(Spraying, LanesHoldAcrossTheWrapWithThreePaths) {
    start("themis", {.paths = 3});
    const auto by_one_port = [&](std::uint32_t psn) {
        return lines(rig->inject(2, request(downward({}), psn)));
    };
    by_one_port(0xfffffd);
    by_one_port(0xffffff);
    EXPECT_EQ(nak(0xfffffe), Lines{"ack 16777213"});
    EXPECT_EQ(by_one_port(0), Lines{});
    EXPECT_EQ(by_one_port(1), Lines{});  // Three after it, but in another lane.
    EXPECT_EQ(by_one_port(2), Lines{"nak 16777214"});
}

TEST_P(Spraying, ALaneThatChangesItsPathProvesNothingAlone) {
    start();
    arrive({0, 1, 2, 3, 4, 6});
    rig->inject(2, request(downward({}), 9));
    EXPECT_EQ(nak(5), Lines{"ack 4"});
    EXPECT_EQ(arrive({7}), Lines{});
    EXPECT_EQ(arrive({8}), Lines{"nak 5"});
}

TEST_P(Spraying, ATailAndALostResendAreAskedForAFewTimes) {
    start();
    arrive({0, 1});
    ack(1);
    EXPECT_EQ(wait(timeout - microseconds(1)), Lines{});
    EXPECT_EQ(wait(microseconds(2)), Lines{"nak 2"});
    EXPECT_EQ(wait(seconds(1)), Lines(5, "nak 2"));
}

TEST_P(Spraying, TheNextHoleIsAskedForAtOnceIfNothingFollowsAResend) {
    start();
    arrive({0, 3, 4, 5, 6});
    EXPECT_EQ(nak(1), Lines{"nak 1"});
    arrive({1});
    const Lines sent = ack(1);
    EXPECT_EQ(std::set(sent.begin(), sent.end()), (std::set<std::string>{"ack 1", "nak 2"}));
}

TEST_P(Spraying, NaksOfUnknownAmbiguousAndSurplusQpsPass) {
    start("themis", {.max_qps = 2});
    EXPECT_EQ(nak(1), Lines{"nak 1"});
    const Connection twin{.receiver = 0x12, .sender = 0x23};
    const Connection surplus{
        .receiver = 0x13, .sender = 0x24, .request_port = 0xc003, .feedback_port = 0xc003};
    for (const Connection& qp : {Connection{}, twin, surplus}) {
        arrive({0, 2}, qp);
    }
    EXPECT_EQ(nak(1), Lines{"nak 1"});
    EXPECT_EQ(nak(1, surplus), Lines{"nak 1"});
    EXPECT_EQ(count_of(*rig, "naks_unjudged"), 3);
    EXPECT_EQ(count_of(*rig, "themis_untracked_packets"), 2);
}

TEST_P(Spraying, QpsArePairedByTheirPortsOrByTheirPsnsAndAge) {
    start("themis", {.tail_timeout = Duration{}});
    const Connection same_psns{
        .receiver = 0x12, .sender = 0x23, .request_port = 0xc002, .feedback_port = 0xc002};
    const Connection own_port{.receiver = 0x13, .sender = 0x24, .feedback_port = 0xd000};
    arrive({0, 2});
    arrive({0, 2, 5}, same_psns);
    arrive({90000, 90002}, own_port);
    EXPECT_EQ(nak(90001, own_port), Lines{"ack 90000"});
    EXPECT_EQ(nak(1, same_psns), Lines{"nak 1"});
    EXPECT_EQ(nak(1), Lines{"ack 0"});
    wait(seconds(11));
    EXPECT_EQ(count_of(*rig, "themis_qps_aged"), 3);
    EXPECT_EQ(nak(1), Lines{"nak 1"});
}

TEST_P(Spraying, CmPairsQpsThatTrafficCannot) {
    start();
    const auto send_cm = [&](PortId port, const Headers& headers, const CmMessage& message) {
        FrameBytes body(sizeof(Deth) + mad_length);
        store(body.data(), Deth{Be32{management_queue_key}, Be32{management_qpn}});
        encode(message, std::span{body}.last<mad_length>());
        rig->inject(port, roce_frame(headers, Bth::make(Opcode::ud_send_only, management_qpn, Psn{}), body));
    };
    const Connection twin{.receiver = 0x12, .sender = 0x23};
    for (const Connection& qp : {Connection{}, twin}) {
        send_cm(2, downward(qp), {.local_id = qp.sender, .qpn = qp.sender, .path_mtu = 1024});
        send_cm(0, upward(qp),
                {.kind = CmKind::reply, .local_id = 5, .remote_id = qp.sender, .qpn = qp.receiver});
    }
    arrive({0, 2});
    arrive({0, 2, 5}, twin);
    EXPECT_EQ(nak(1), Lines{"ack 0"});
    EXPECT_EQ(nak(1, twin), Lines{"nak 1"});
    send_cm(2, downward(twin), {.kind = CmKind::disconnect_request, .qpn = twin.receiver});
    EXPECT_EQ(count_of(*rig, "themis_qps"), 1);
}

TEST_P(Spraying, CorruptFeedbackIsPassedOnAsItIsAndTeachesNothing) {
    start();
    arrive({0, 2});
    FrameBytes corrupt = feedback({}, Syndrome::ack, 2);
    corrupt.back() ^= std::byte{1};
    Output output = rig->inject(0, corrupt);
    EXPECT_FALSE(icrc_is_valid(parsed(output.at(0).frame)));
    EXPECT_EQ(nak(1), Lines{"ack 0"});
}

}  // namespace
}  // namespace spindrift::test
