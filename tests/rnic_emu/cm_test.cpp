#include <gtest/gtest.h>

#include "tests/rnic_emu/support/pair.hpp"

namespace spindrift::rnic {
namespace {

using enum CmEvent::Kind;
using std::errc;
using wire::CmKind;

constexpr std::uint64_t service = wire::ip_service_id(7471);
constexpr std::array<std::byte, 2> greeting{std::byte{'h'}, std::byte{'i'}};

struct Cm : test::Pair {
    explicit Cm(const test::NodeOptions& options = {}, const std::optional<test::NodeOptions>& other = {})
        : Pair(options, 1, other) {
        b.device.cm().listen(service, passive);
    }

    void request(std::uint64_t service_id = service) {
        ASSERT_EQ(a.device.cm().connect(
                      active,
                      {.path = {test::address_of(1)}, .service_id = service_id, .patience = milliseconds(5)},
                      {.qpn = a.qpn, .context = 9, .private_data = greeting}, id),
                  errc{});
    }

    CmEvent next(CmChannel& channel) {
        if (!link.run_until([&] { return !channel.empty(); })) {
            throw std::runtime_error("no event came");
        }
        return channel.pop_front();
    }

    void establish() {
        request();
        const CmEvent event = next(passive);
        ASSERT_EQ(event.kind, requested);
        ASSERT_EQ(event.message.private_data[1], greeting[1]);
        ASSERT_EQ(b.device.cm().accept(event.id, {.qpn = b.qpn}), errc{});
        ASSERT_EQ(next(active).kind, established);
        ASSERT_EQ(next(passive).kind, established);
        passive_id = event.id;
    }

    CmChannel active;
    CmChannel passive;
    ConnectionId id = 0;
    ConnectionId passive_id = 0;
};

/// The sender's resends and the receiver's counters, for a WRITE whose second packet is lost once.
std::pair<std::uint64_t, Counters> resends_between(const std::string& first, const std::string& second) {
    Cm cm{{.rnic = {.recovery = first}}, test::NodeOptions{.rnic = {.recovery = second}}};
    cm.establish();
    int packets = 0;
    cm.link.filter = [&](int side, const wire::Frame&) { return side == 1 || ++packets != 2; };
    cm.a.post({.operation = Operation::write, .rkey = cm.b.key}, {cm.a.sge(0, 8 * 1024)});
    cm.settle();
    EXPECT_EQ(cm.a.poll_statuses(), std::vector{Status::success});
    return {cm.a.device.counters().retransmitted_packets, cm.b.device.counters()};
}

TEST(Cm, AgreesOnARecoverySchemeOrFallsBackToGoBackN) {
    const std::array<std::string, 4> schemes{"gbn", "nic-sr", "irn", "fasr"};
    for (const std::string& first : schemes) {
        for (const std::string& second : schemes) {
            SCOPED_TRACE(testing::Message{} << first << " to " << second);
            const auto [resends, receiver] = resends_between(first, second);
            EXPECT_EQ(resends, first == second && first != "gbn" ? 1 : 7);
            EXPECT_EQ(receiver.selective_naks_sent > 0,
                      first == second && (first == "irn" || first == "fasr"));
            EXPECT_EQ(receiver.recovery_declined, first != second && second != "gbn" ? 1 : 0);
        }
    }
}

TEST(Cm, NamesNoVendorToAPeerThatNamedNone) {
    Cm cm{{}, test::NodeOptions{.rnic = {.recovery = "fasr"}}};
    std::vector<std::uint32_t> fields;
    cm.link.filter = [&](int, const wire::Frame& frame) {
        if (const auto message = wire::decode_cm(frame); message && message->kind == CmKind::reply) {
            fields = {message->vendor, message->vendor_options};
        }
        return true;
    };
    cm.establish();
    EXPECT_EQ(fields, (std::vector<std::uint32_t>{0, 0}));
}

class CmWithOneLoss : public testing::TestWithParam<CmKind> {};

TEST_P(CmWithOneLoss, ConnectsCarriesDataBothWaysAndDisconnects) {
    Cm cm;
    int seen = 0;
    cm.link.impairments.duplication = 0.5;
    cm.link.filter = [&](int, const wire::Frame& frame) {
        const auto message = wire::decode_cm(frame);
        return !message || message->kind != GetParam() || seen++ > 0;
    };
    cm.establish();
    cm.a.post({.operation = Operation::write});
    cm.b.post({.operation = Operation::read});
    cm.b.post_receive(1);
    cm.settle();
    EXPECT_EQ(cm.a.poll_statuses(), std::vector{Status::success});

    EXPECT_EQ(cm.a.device.cm().disconnect(cm.id), errc{});
    EXPECT_EQ(cm.next(cm.passive).kind, closing);
    EXPECT_EQ(cm.b.poll_statuses(), (std::vector{Status::success, Status::flushed}));
    EXPECT_EQ(cm.b.device.cm().disconnect(cm.passive_id, greeting), errc{});
    const CmEvent end = cm.next(cm.active);
    EXPECT_EQ(end.kind, closed);
    EXPECT_EQ(end.context, 9);
    EXPECT_EQ(end.message.private_data[0], greeting[0]);

    cm.link.run_for(seconds(10));
    EXPECT_GE(seen, 2);
    EXPECT_TRUE(cm.active.empty() && cm.passive.empty());
    EXPECT_EQ(cm.b.device.next_deadline(), Time::never());
}

INSTANTIATE_TEST_SUITE_P(Cm, CmWithOneLoss,
                         testing::Values(CmKind::request, CmKind::reply, CmKind::ready_to_use,
                                         CmKind::disconnect_request, CmKind::disconnect_reply));

TEST(Cm, AnnouncesThePsnThatItExpectsToReceive) {
    Cm cm;
    std::array<Psn, 2> announced;
    cm.link.filter = [&](int side, const wire::Frame& frame) {
        if (const auto message = wire::decode_cm(frame); message->kind != CmKind::ready_to_use) {
            announced.at(side) = message->starting_psn;
        }
        return true;
    };
    cm.establish();
    EXPECT_NE(announced[0], announced[1]);
    EXPECT_EQ(cm.a.device.query_qp(cm.a.qpn)->expected_psn, announced[0]);
    EXPECT_EQ(cm.b.device.query_qp(cm.b.qpn)->expected_psn, announced[1]);
}

TEST(Cm, RejectsWithReason8WhenNothingListens) {
    Cm cm;
    cm.request(service + 1);
    const CmEvent event = cm.next(cm.active);
    EXPECT_EQ(event.kind, rejected);
    EXPECT_EQ(static_cast<int>(event.message.reject_reason), 8);
}

TEST(Cm, PassesOnTheListenersRefusal) {
    Cm cm;
    cm.request();
    cm.b.device.cm().reject(cm.next(cm.passive).id, greeting);
    const CmEvent event = cm.next(cm.active);
    EXPECT_EQ(event.message.reject_reason, wire::RejectReason::consumer);
    EXPECT_EQ(event.message.private_data[0], greeting[0]);
}

TEST(Cm, GivesUpAfterItsPatienceAndALateAcceptIsRefused) {
    Cm cm;
    cm.request();
    EXPECT_EQ(cm.next(cm.active).kind, timed_out);
    EXPECT_EQ(cm.link.now(), Time{} + milliseconds(5));
    cm.b.device.cm().accept(cm.next(cm.passive).id, {.qpn = cm.b.qpn});
    EXPECT_EQ(cm.next(cm.passive).kind, rejected);
    EXPECT_EQ(cm.b.state(), QpState::error);
}

TEST(Cm, APeerThatIsAskedForTimeWaitsAsLongAsItIsAsked) {
    Cm cm;
    ASSERT_EQ(cm.a.device.cm().connect(cm.active, {.path = {test::address_of(1)}, .service_id = service},
                                       {.qpn = cm.a.qpn}, cm.id),
              errc{});
    cm.b.device.cm().ask_for_time(cm.next(cm.passive).id);
    cm.link.run_for(seconds(100));
    EXPECT_TRUE(cm.active.empty());
    cm.link.impairments.loss = 1;
    cm.link.run_for(seconds(70));
    ASSERT_EQ(cm.active.size(), 1);
    EXPECT_EQ(cm.active.front().kind, timed_out);
}

TEST(Cm, BothSidesCanDisconnectAtOnce) {
    Cm cm;
    cm.establish();
    cm.a.device.cm().disconnect(cm.id);
    cm.b.device.cm().disconnect(cm.passive_id);
    EXPECT_EQ(cm.next(cm.active).kind, closed);
    EXPECT_EQ(cm.next(cm.passive).kind, closed);
}

TEST(Cm, ADisconnectFromADeadPeerEnds) {
    Cm cm;
    cm.establish();
    cm.link.impairments.loss = 1;
    cm.a.device.cm().disconnect(cm.id);
    EXPECT_EQ(cm.next(cm.active).kind, timed_out);
}

}  // namespace
}  // namespace spindrift::rnic
