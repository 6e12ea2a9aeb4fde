// Datagram QPs and their lookup, shared receive queues, and QPs of one RNIC that talk to each other.
#include <gtest/gtest.h>

#include "rnic_emu/transport/datagrams.hpp"
#include "tests/rnic_emu/support/pair.hpp"

namespace spindrift::rnic {
namespace {

using std::errc;
using test::Node;
using Statuses = std::vector<Status>;

constexpr std::uint32_t queue_key = 0x1234;

struct Datagrams : test::Pair {
    explicit Datagrams(const test::NodeOptions& options = {}) : Pair(options) {
        for (Node* node : {&a, &b}) {
            node->qpn = *node->device.create_qp({.pd = node->pd,
                                                 .send_cq = node->cq,
                                                 .receive_cq = node->cq,
                                                 .service = Service::unreliable_datagram});
            for (const QpChange& change : {QpChange{.state = QpState::init, .queue_key = queue_key},
                                           QpChange{.state = QpState::ready_to_receive},
                                           QpChange{.state = QpState::ready_to_send, .send_psn = Psn{7}}}) {
                EXPECT_EQ(node->device.modify_qp(node->qpn, change), errc{});
            }
        }
    }

    errc send(std::uint32_t length, std::uint32_t key = queue_key, int to = 1) {
        const Sge sge = a.sge(0, length);
        return a.device.post_send(a.qpn, {.sges = {&sge, 1}, .immediate = 77},
                                  {{test::address_of(to, a.options.ipv6)}, b.qpn, key});
    }
};

TEST(Datagrams, ArriveBehindTheirIpHeaderWithTheirSender) {
    for (const bool ipv6 : {false, true}) {
        Datagrams rig{{.ipv6 = ipv6, .knows_peer = false}};
        rig.b.post_receive(5, {rig.b.sge(0, 141)});
        ASSERT_EQ(rig.send(101), errc{});
        rig.settle();

        EXPECT_EQ(rig.a.poll_statuses(), Statuses{Status::success});
        const Completion received = rig.b.poll().at(0);
        EXPECT_EQ(std::tuple(received.id, received.status, received.length, received.immediate,
                             received.source_qpn),
                  std::tuple(5, Status::success, 141, 77, rig.a.qpn));
        EXPECT_EQ(received.network, ipv6 ? Network::ipv6 : Network::ipv4);
        EXPECT_TRUE(std::ranges::equal(rig.b.bytes(routing_header_length, 101), rig.a.bytes(0, 101)));
        const std::byte* area = rig.b.bytes(0, routing_header_length).data();
        EXPECT_EQ(ipv6 ? wire::load<wire::Ipv6Header>(area).source
                       : wire::IpAddress::from_v4(wire::load<wire::Ipv4Header>(area + 20).source),
                  test::address_of(0, ipv6));
    }
}

TEST(Datagrams, AreDroppedWithNoReceiveOrTheWrongQueueKey) {
    Datagrams rig;
    rig.send(8);
    rig.settle();
    rig.b.post_receive(1, {rig.b.sge(0, 48)});
    rig.send(8, queue_key + 1);
    rig.settle();
    EXPECT_EQ(rig.a.poll_statuses(), Statuses(2, Status::success));
    EXPECT_EQ(rig.b.poll_statuses(), Statuses{});
    EXPECT_EQ(rig.b.device.drops().no_receive, 1);
    EXPECT_EQ(rig.b.device.drops().bad_queue_key, 1);

    rig.send(8, 1U << 31);  // The sender's own.
    rig.settle();
    EXPECT_EQ(rig.b.poll_statuses(), Statuses{Status::success});
}

TEST(Datagrams, AreDroppedUnlessTheyFitOnePacketAndTheirReceive) {
    for (const char* scheduler : {"round-robin", "palos"}) {
        SCOPED_TRACE(scheduler);
        Datagrams rig{{.rnic = {.scheduler = scheduler}}};
        const std::uint32_t mtu = rig.a.device.settings().path_mtu;
        rig.b.post_receive(1, {rig.b.sge(0, routing_header_length + mtu)});
        rig.b.post_receive(2, {rig.b.sge(0, routing_header_length + mtu - 1)});
        for (const std::uint32_t length : {mtu + 1, mtu, mtu, 3 * mtu, mtu - 1}) {
            EXPECT_EQ(rig.send(length), errc{});
        }
        rig.settle();
        EXPECT_EQ(rig.a.poll_statuses(), Statuses(5, Status::success));
        EXPECT_EQ(rig.b.poll_statuses(), Statuses(2, Status::success));
        EXPECT_EQ(rig.a.device.drops().oversized_datagram, 2);
        EXPECT_EQ(rig.b.device.drops().oversized_datagram, 1);
    }
}

TEST(Datagrams, ToAnAbsentNeighbourHoldUpTheOthersOnlyForAWhile) {
    for (const char* scheduler : {"round-robin", "palos"}) {
        Datagrams rig{{.rnic = {.scheduler = scheduler}}};
        rig.b.post_receive(1, {rig.b.sge(0, 48)});
        rig.send(8, queue_key, 5);
        rig.send(8);
        rig.link.run_for(seconds(5));
        EXPECT_EQ(rig.a.poll_statuses(), Statuses(2, Status::success)) << scheduler;
        EXPECT_EQ(rig.b.poll_statuses(), Statuses{Status::success}) << scheduler;
        EXPECT_EQ(rig.a.device.drops().no_neighbour, 1) << scheduler;
    }
}

TEST(Datagrams, KeepToTheirTenantsRateUnderPalos) {
    Datagrams rig{{.rnic = {.scheduler = "palos"}, .rate = gbps(10)}};
    ASSERT_EQ(rig.a.device.set_tenant({"slow", 1, mbps(8)}), std::nullopt);
    ASSERT_EQ(rig.a.device.set_share(rig.a.qpn, {*rig.a.device.tenants().find("slow")}), std::nullopt);
    for (int count = 0; count < 128; ++count) {
        rig.b.post_receive(1, {rig.b.sge(0, 1040)});
        ASSERT_EQ(rig.send(1000), errc{});
    }
    rig.link.run_for(milliseconds(64));
    EXPECT_NEAR(static_cast<double>(rig.b.device.counters().datagrams_received), 64, 10);
    rig.link.run_for(milliseconds(100));
    EXPECT_EQ(rig.b.poll_statuses(), Statuses(128, Status::success));
}

TEST(Datagrams, ServiceIsFoundOnceThoughTheFirstRequestAndReplyAreLost) {
    Datagrams rig;
    CmChannel asking;
    CmChannel serving;
    std::array<int, 2> sent{};
    rig.link.filter = [&](int side, const wire::Frame&) { return sent[side]++ > 0; };
    const std::uint64_t service = wire::datagram_service_id(7471);
    ConnectionId id = 0;
    ASSERT_EQ(rig.b.device.cm().listen(service, serving), errc{});
    ASSERT_EQ(rig.a.device.cm().look_up(asking, {{test::address_of(1)}, service}, {}, id), errc{});
    ASSERT_TRUE(rig.link.run_until([&] { return !serving.empty(); }));
    ASSERT_EQ(rig.b.device.cm().answer_lookup(serving.pop_front().id, rig.b.qpn), errc{});
    rig.link.run_for(seconds(20));

    ASSERT_EQ(asking.size(), 1);
    const wire::CmMessage reply = asking.pop_front().message;
    EXPECT_EQ(std::tuple(reply.lookup_status, reply.qpn, reply.queue_key),
              std::tuple(wire::LookupStatus::found, rig.b.qpn, 0x01234567));
    EXPECT_EQ(sent, (std::array{3, 2}));
    EXPECT_TRUE(serving.empty());
    EXPECT_EQ(rig.b.device.next_deadline(), Time::never());
}

TEST(SharedReceiveQueue, ServesInterleavedMessagesAndReportsItsLimitAndAFailedQp) {
    test::Pair rig;
    Node& b = rig.b;
    AsyncEvents events;
    const SrqId srq = *b.device.create_srq({.pd = b.pd, .max_requests = 3, .context = 9, .events = &events});
    const auto post_receive = [&](std::uint64_t id) {
        const Sge sge = b.sge(id * 4096, 4096);
        return b.device.post_srq_receive(srq, {id, {&sge, 1}});
    };
    std::map<Qpn, std::uint64_t> sources;
    for (const std::uint64_t source : {0, 4096}) {
        b.qpn = *b.device.create_qp(
            {.pd = b.pd, .send_cq = b.cq, .receive_cq = b.cq, .context = 4, .srq = srq, .events = &events});
        b.device.modify_qp(b.qpn, {.state = QpState::init, .access = Access::all});
        rig.a.qpn = rig.a.create_qp();
        rig.connect();
        rig.a.post({}, {rig.a.sge(source, 4096)});
        sources[b.qpn] = source;
    }
    EXPECT_EQ(b.device.post_receive(b.qpn, {}), errc::invalid_argument);
    rig.settle();
    EXPECT_EQ(rig.a.poll_statuses(), Statuses{}) << "they wait for receives";

    for (const std::uint64_t id : {0, 1, 2}) {
        ASSERT_EQ(post_receive(id), errc{});
    }
    EXPECT_EQ(post_receive(3), errc::not_enough_memory);
    ASSERT_EQ(b.device.arm_srq(srq, 2), errc{});
    rig.settle();
    const std::vector<Completion> received = b.poll();
    ASSERT_EQ(received.size(), 2);
    for (const Completion& each : received) {
        EXPECT_TRUE(
            std::ranges::equal(b.bytes(each.id * 4096, 4096), rig.a.bytes(sources.at(each.qpn), 4096)));
    }

    b.device.modify_qp(b.qpn, {.state = QpState::error});
    EXPECT_EQ(b.device.query_srq(srq)->posted, 1);
    EXPECT_EQ(b.device.destroy_srq(srq), errc::device_or_resource_busy);
    ASSERT_EQ(events.size(), 2);
    EXPECT_EQ(std::pair(events[0].kind, events[0].context),
              std::pair(AsyncEvent::Kind::srq_limit_reached, 9UL));
    EXPECT_EQ(std::pair(events[1].kind, events[1].context),
              std::pair(AsyncEvent::Kind::last_receive_reached, 4UL));
}

TEST(Loopback, CarriesWritesAndReadsWithNoFrameOnTheLink) {
    for (const bool ipv6 : {false, true}) {
        test::Pair rig{{.ipv6 = ipv6}};
        Node& a = rig.a;
        std::vector<test::FrameBytes> on_link;
        rig.link.capture = &on_link;
        const Qpn other = a.create_qp();
        a.index = 1;  // So that it takes node 0 for the other.
        a.connect(a.qpn, other);
        a.connect(other, a.qpn);
        a.post({.operation = Operation::write, .remote_address = 20000, .rkey = a.key}, {a.sge(0, 20000)});
        a.post({.operation = Operation::read, .remote_address = 20000, .rkey = a.key}, {a.sge(40000, 20000)});
        rig.settle();
        EXPECT_EQ(a.poll_statuses(), Statuses(2, Status::success));
        EXPECT_TRUE(std::ranges::equal(a.bytes(0, 20000), a.bytes(40000, 20000)));
        EXPECT_EQ(a.device.counters().retransmitted_packets, 0);
        EXPECT_TRUE(on_link.empty());
    }
}

}  // namespace
}  // namespace spindrift::rnic
