#include <gtest/gtest.h>

#include "tests/rnic_emu/support/pair.hpp"

namespace spindrift::rnic {
namespace {

using std::errc;
using test::Pair;
using Statuses = std::vector<Status>;

QpChange to_receive(const wire::IpAddress& peer, std::uint32_t mtu = 1024) {
    return {.state = QpState::ready_to_receive,
            .path = Path{peer},
            .path_mtu = mtu,
            .remote_qpn = 5,
            .receive_psn = Psn{},
            .responder_resources = 1,
            .rnr_timer_code = 1};
}

TEST(Device, AQpTakesOnlyTheTransitionsAndAttributesOfVerbs) {
    Pair pair;
    Device& device = pair.a.device;
    const Qpn qpn = *device.create_qp({pair.a.pd, pair.a.cq, pair.a.cq});
    const wire::IpAddress peer = test::address_of(1);
    EXPECT_EQ(device.post_receive(qpn, {}), errc::invalid_argument);
    EXPECT_EQ(device.modify_qp(qpn, to_receive(peer)), errc::invalid_argument);
    EXPECT_EQ(device.modify_qp(qpn, {.state = QpState::init}), errc::invalid_argument);
    EXPECT_EQ(device.modify_qp(qpn, {.state = QpState::init, .access = Access::all}), errc{});
    EXPECT_EQ(device.modify_qp(qpn, {.state = QpState::ready_to_receive}), errc::invalid_argument);
    EXPECT_EQ(device.modify_qp(qpn, to_receive(peer, 1500)), errc::invalid_argument);
    EXPECT_EQ(device.modify_qp(qpn, to_receive(*wire::IpAddress::parse("192.0.2.1"))),
              errc::network_unreachable);
    EXPECT_EQ(device.modify_qp(qpn, to_receive(peer)), errc{});
    EXPECT_EQ(device.post_send(qpn, {}), errc::invalid_argument);
    EXPECT_EQ(device.modify_qp(qpn, {.state = QpState::init}), errc::invalid_argument);
    EXPECT_EQ(device.query_qp(qpn)->state, QpState::ready_to_receive);
}

TEST(Device, ThePathMtuMustFitThePorts) {
    const PortSettings port{.mtu = 1104};
    EXPECT_EQ(port.max_path_mtu(test::address_of(1)), 1024);
    EXPECT_EQ(port.max_path_mtu(test::address_of(1, true)), 512);
}

TEST(Device, RefusesRequestsPastItsLimits) {
    Pair pair;
    pair.a.qpn = pair.a.create_qp(1);
    pair.connect();
    const auto post = [&](Operation operation, const std::vector<Sge>& sges) {
        return pair.a.device.post_send(pair.a.qpn, {.operation = operation, .sges = sges});
    };
    EXPECT_EQ(post(Operation::send, std::vector<Sge>(5)), errc::invalid_argument);
    EXPECT_EQ(post(Operation::write, {{0, 1U << 31, 0}, {0, 1, 0}}), errc::invalid_argument);
    EXPECT_EQ(post(Operation::fetch_add, {{0, 4, 0}}), errc::invalid_argument);
    EXPECT_EQ(post(Operation::receive, {}), errc::invalid_argument);
    EXPECT_EQ(post(Operation::send, {}), errc{});
    EXPECT_EQ(post(Operation::send, {}), errc::not_enough_memory);
    EXPECT_FALSE(pair.a.device.create_qp({pair.a.pd, pair.a.cq, pair.a.cq, limits::work_requests + 1}));
    EXPECT_FALSE(
        pair.a.device.register_memory({.pd = pair.a.pd, .length = 8, .access = Access::remote_write}));
    EXPECT_FALSE(pair.a.device.register_memory({.pd = pair.a.pd, .address = UINT64_MAX, .length = 8}));
}

TEST(Device, ResourcesGoInTheOrderOfTheirUse) {
    Pair pair;
    Device& device = pair.a.device;
    EXPECT_EQ(device.destroy_cq(pair.a.cq), errc::device_or_resource_busy);
    EXPECT_EQ(device.destroy_qp(pair.a.qpn), errc{});
    EXPECT_EQ(device.destroy_qp(pair.a.qpn), errc::invalid_argument);
    EXPECT_EQ(device.deallocate_pd(pair.a.pd), errc::device_or_resource_busy);
    EXPECT_EQ(device.deregister_memory(pair.a.key), errc{});
    EXPECT_EQ(device.destroy_cq(pair.a.cq), errc{});
    EXPECT_EQ(device.deallocate_pd(pair.a.pd), errc{});
}

TEST(Device, ADestroyedQpSendsNothingAndItsNumberIsNotReusedAtOnce) {
    Pair pair;
    pair.connect();
    pair.a.post({});
    pair.a.device.destroy_qp(pair.a.qpn);
    EXPECT_NE(pair.a.create_qp(), pair.a.qpn);
    pair.settle();
    EXPECT_EQ(pair.a.device.counters().tx_packets, 0);
}

TEST(Device, AFailedQpWorksAgainAfterAReset) {
    Pair pair;
    pair.connect();
    pair.a.post({.operation = Operation::write, .rkey = 1}, {pair.a.sge(0, 8)});
    pair.settle();
    EXPECT_EQ(pair.a.poll_statuses(), Statuses{Status::remote_access_error});
    for (test::Node* node : {&pair.a, &pair.b}) {
        node->device.modify_qp(node->qpn, {.state = QpState::reset});
        node->device.modify_qp(node->qpn, {.state = QpState::init, .access = Access::all});
    }
    pair.connect({.send_psn = Psn{9000}});
    pair.a.post({.operation = Operation::write, .rkey = pair.b.key}, {pair.a.sge(0, 8)});
    pair.settle();
    EXPECT_EQ(pair.a.poll_statuses(), Statuses{Status::success});
}

TEST(Device, AFullCompletionQueueOverrunsAndKeepsWhatItHad) {
    Pair pair;
    pair.a.cq = *pair.a.device.create_cq(2);
    pair.a.qpn = pair.a.create_qp();
    pair.connect();
    for (int i = 0; i < 3; ++i) {
        pair.a.post({.operation = Operation::write});
    }
    pair.settle();
    EXPECT_TRUE(pair.a.device.is_overrun(pair.a.cq));
    EXPECT_EQ(pair.a.poll().size(), 2);
    EXPECT_EQ(pair.a.state(), QpState::error);
}

TEST(Device, AMessageWhoseCompletionHasNoRoomIsNotAcknowledged) {
    Pair pair;
    pair.b.cq = *pair.b.device.create_cq(2);
    pair.b.qpn = pair.b.create_qp();
    pair.connect();
    for (int i = 0; i < 4; ++i) {
        pair.b.post_receive(i, {pair.b.sge(0, 3000)});
        pair.a.post({}, {pair.a.sge(0, 3000)});
    }
    pair.settle();
    EXPECT_EQ(pair.a.poll_statuses(), (Statuses{Status::success, Status::success,
                                                Status::remote_operational_error, Status::flushed}));
    EXPECT_EQ(pair.b.poll_statuses(), Statuses(2, Status::success));
    EXPECT_EQ(pair.b.state(), QpState::error);
}

TEST(Device, ServesAsManyReadsAsAPeerSendsThatRoundsItsLimitUpToAPowerOfTwo) {
    Pair pair;
    pair.a.connect(pair.a.qpn, pair.b.qpn, {.reads = 8});
    pair.b.connect(pair.b.qpn, pair.a.qpn, {.reads = 5});
    for (int i = 0; i < 24; ++i) {
        pair.a.post({.operation = Operation::read, .rkey = pair.b.key}, {pair.a.sge(0, 40000)});
    }
    pair.settle();
    EXPECT_EQ(pair.a.poll_statuses(), Statuses(24, Status::success));
}

TEST(Device, ARegionCanBeKnownByAnotherAddress) {
    Pair pair;
    std::array<char, 6> source{"hello"};
    LocalMemory local;
    pair.a.pd = *pair.a.device.allocate_pd(local);
    pair.a.qpn = pair.a.create_qp();
    const Key lkey = *pair.a.device.register_memory(
        {.pd = pair.a.pd, .address = LocalMemory::address_of(source.data()), .length = 6, .iova = 0x1000});
    pair.connect();
    pair.a.post({.operation = Operation::write, .rkey = pair.b.key}, {{0x1001, 5, lkey}});
    pair.settle();
    EXPECT_STREQ(reinterpret_cast<const char*>(pair.b.memory.bytes.data()), "ello");
}

TEST(Device, FindsItsPeerByArpOrNeighbourDiscoveryWithoutATimeout) {
    for (const bool ipv6 : {false, true}) {
        Pair pair{{.ipv6 = ipv6, .vlan = 100, .knows_peer = false}};
        pair.connect();
        pair.a.post({.operation = Operation::write});
        pair.link.run_for(microseconds(10));
        EXPECT_EQ(pair.a.poll_statuses(), Statuses{Status::success});
    }
}

TEST(Device, APeerThatNeverAnswersArpFailsTheQp) {
    Pair pair{{.knows_peer = false}};
    pair.link.impairments.loss = 1;
    pair.connect();
    pair.a.post({});
    pair.settle();
    EXPECT_EQ(pair.a.poll_statuses(), Statuses{Status::retry_exceeded});
}

TEST(Device, AResetEndsTheWaitForAnAbsentNeighbour) {
    Pair pair;
    Device& device = pair.a.device;
    ASSERT_EQ(device.modify_qp(pair.a.qpn, to_receive(test::address_of(5))), errc{});
    ASSERT_EQ(device.modify_qp(pair.a.qpn, {.state = QpState::ready_to_send,
                                            .send_psn = Psn{},
                                            .ack_timeout = seconds(1),
                                            .retry_count = 7,
                                            .rnr_retry_count = 7,
                                            .initiator_depth = 1}),
              errc{});
    pair.a.post({.operation = Operation::write});
    pair.link.run_for(microseconds(10));
    ASSERT_EQ(device.counters().data_packets, 0);

    ASSERT_EQ(device.modify_qp(pair.a.qpn, {.state = QpState::reset}), errc{});
    ASSERT_EQ(device.modify_qp(pair.a.qpn, {.state = QpState::init, .access = Access::all}), errc{});
    pair.connect();
    pair.a.post({.operation = Operation::write});
    pair.link.run_for(microseconds(10));
    EXPECT_EQ(pair.a.poll_statuses(), Statuses{Status::success});
}

TEST(Device, AShapedPortTakesTheTimeOfRealFraming) {
    Pair pair{{.rate = gbps(100)}};
    pair.connect({.mtu = 1024});
    pair.a.post({.operation = Operation::write, .rkey = pair.b.key}, {pair.a.sge(0, 65536)});
    pair.link.run_until([&] { return !pair.a.poll().empty(); });
    // The test link delivers a frame one delay after it begins, so the last frame's own time is not in this.
    EXPECT_EQ(pair.link.now(), Time{} + gbps(100).time_for(63 * (1024 + 82) + 16) + test::Link::delay * 2);
}

TEST(Device, MovesTheLongestMessageAtTheSmallestMtu) {
    Pair pair{{.elides_payloads = true, .memory_size = max_message_length}};
    pair.connect({.send_psn = Psn{0xf00000}});
    // Together they take all 2^24 PSNs.
    for (const Operation operation : {Operation::read, Operation::write}) {
        pair.a.post({.operation = operation, .rkey = pair.b.key}, {pair.a.sge(0, 1U << 31)});
    }
    pair.a.post({.operation = Operation::write});
    std::array<Packet, max_burst> burst{};
    for (std::size_t moved = 1; moved > 0;) {
        moved = 0;
        for (const auto& [from, to] : {std::pair{&pair.a, &pair.b}, std::pair{&pair.b, &pair.a}}) {
            const std::size_t count = from->device.transmit({}, 0, burst);
            to->device.receive({}, 0, std::span{burst}.first(count));
            moved += count;
        }
    }
    EXPECT_EQ(pair.a.poll_statuses(), Statuses(3, Status::success));
    EXPECT_EQ(pair.a.device.counters().received_bytes, max_message_length);
    EXPECT_EQ(pair.b.device.counters().received_bytes, max_message_length);
}

TEST(Device, WaitsOutAnEmptyPool) {
    Pair pair;
    pair.connect();
    pair.a.post({.operation = Operation::write, .rkey = pair.b.key}, {pair.a.sge(0, 5000)});
    pair.pool.set_limit(0);
    std::array<Packet, 4> room{};
    EXPECT_EQ(pair.a.device.transmit({}, 0, room), 0);
    pair.pool.set_limit(1000);
    pair.settle();
    EXPECT_EQ(pair.a.poll_statuses(), Statuses{Status::success});
    EXPECT_EQ(pair.a.device.counters().retransmitted_packets, 0);
}

}  // namespace
}  // namespace spindrift::rnic
