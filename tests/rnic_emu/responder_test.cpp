#include <gmock/gmock.h>

#include "common/wire/icrc.hpp"
#include "tests/rnic_emu/support/script.hpp"

namespace spindrift::rnic {
namespace {

using test::Injected;
using test::Script;
using testing::Each;
using Lines = std::vector<std::string>;
using Statuses = std::vector<Status>;
using enum wire::Opcode;

Injected write(std::uint32_t psn, std::uint64_t address = 0) {
    return {.opcode = write_only,
            .psn = psn,
            .length = 8,
            .ack_request = true,
            .address = address,
            .dma_length = 8};
}

Injected read(std::uint32_t psn, std::uint32_t length, std::uint64_t address = 0) {
    return {.opcode = read_request, .psn = psn, .address = address, .dma_length = length};
}

std::vector<std::byte> copy_of(std::span<const std::byte> bytes) {
    return {bytes.begin(), bytes.end()};
}

TEST(Responder, PlacesABurstInOneCallAndCoalescesItsAcks) {
    Script script;
    script.inject(
        {write(100, 0), write(101, 8), write(102, 16), write(103, 24), write(104, 32), write(105, 40)});
    EXPECT_THAT(copy_of(script.node.bytes(0, 48)), Each(Script::fill));
    EXPECT_EQ(script.node.memory.calls, 1);

    auto acks = script.sent_frames();
    ASSERT_EQ(acks.size(), 2);
    EXPECT_EQ(test::parsed(acks[0]).bth().psn().value(), 103);
    EXPECT_EQ(test::parsed(acks[0]).extension<wire::Aeth>().msn(), 4);
    EXPECT_EQ(test::parsed(acks[1]).bth().psn().value(), 105);
    EXPECT_EQ(test::parsed(acks[1]).extension<wire::Aeth>().msn(), 6);
}

TEST(Responder, SendsOneNakForAGapAndAcknowledgesDuplicates) {
    Script script;
    script.inject({write(100), write(102), write(103)});
    EXPECT_EQ(script.sent(), Lines{"nak 0x60 101"});
    script.inject({write(104)});
    EXPECT_EQ(script.sent(), Lines{});
    script.inject({write(101)});
    EXPECT_EQ(script.sent(), Lines{"ack 101"});

    const auto before = script.node.memory.bytes;
    script.inject({write(100, 64)});
    EXPECT_EQ(script.sent(), Lines{"ack 101"});
    EXPECT_EQ(script.node.memory.bytes, before);
}

TEST(Responder, APacketWithAnyCoveredBitWrongChangesNothing) {
    Script script;
    const auto before = script.node.memory.bytes;
    const test::FrameBytes good = script.build(write(100));
    // TOS, TTL and the IP checksum are caught by that checksum. These two are covered by nothing.
    const auto is_uncovered = [](std::size_t at) { return at == 40 || at == 41 || at == 46; };
    for (std::size_t bit = std::size_t{14} * 8; bit < good.size() * 8; ++bit) {
        if (!is_uncovered(bit / 8)) {
            test::FrameBytes bad = good;
            bad[bit / 8] ^= static_cast<std::byte>(1 << bit % 8);
            script.inject_frames({bad});
            ASSERT_EQ(script.sent(), Lines{}) << "bit " << bit;
        }
    }
    EXPECT_EQ(script.node.memory.bytes, before);
    EXPECT_GT(script.node.device.counters().icrc_errors, 0);
    script.inject_frames({good});
    EXPECT_EQ(script.sent(), Lines{"ack 100"});
}

TEST(Responder, AcceptsWhatHardwareVaries) {
    Script script;
    test::FrameBytes bytes = script.build(write(100));
    const wire::Frame frame = test::parsed(bytes);
    frame.bth().flags = 0;
    frame.bth().congestion_and_qpn.set(0x3f000000 | script.node.qpn);
    frame.udp().source_port.set(0);
    frame.ipv4().id.set(1234);
    frame.ipv4().compute_checksum();
    wire::write_icrc(frame);
    bytes.resize(bytes.size() + 6);  // An Ethernet trailer.
    script.inject_frames({bytes});
    EXPECT_EQ(script.sent(), Lines{"ack 100"});
}

TEST(Responder, DropsWhatIsNotForTheQpAndSaysWhy) {
    const auto drops_after = [](void (*spoil)(const wire::Frame&)) {
        Script script;
        test::FrameBytes bytes = script.build(write(100));
        const wire::Frame frame = test::parsed(bytes);
        spoil(frame);
        frame.ipv4().compute_checksum();
        wire::write_icrc(frame);
        script.inject_frames({bytes});
        EXPECT_EQ(script.sent(), Lines{});
        return script.node.device.drops();
    };
    using F = const wire::Frame&;
    EXPECT_EQ(drops_after([](F f) { f.ethernet().destination = test::mac_of(5); }).not_for_us, 1);
    EXPECT_EQ(drops_after([](F f) { f.ipv4().destination = test::address_of(5).v4(); }).not_for_us, 1);
    EXPECT_EQ(drops_after([](F f) { f.ipv4().source = test::address_of(5).v4(); }).wrong_peer, 1);
    EXPECT_EQ(drops_after([](F f) { f.bth().congestion_and_qpn.set(999); }).unknown_qp, 1);
    EXPECT_EQ(drops_after([](F f) { f.bth().congestion_and_qpn.set(1); }).bad_cm_message, 1);
    EXPECT_EQ(drops_after([](F f) { f.bth().partition_key.set(5); }).bad_partition, 1);
    EXPECT_EQ(drops_after([](F f) { f.bth().flags |= 1; }).bad_roce_header, 1);
    EXPECT_EQ(drops_after([](F f) { f.bth().opcode = wire::Opcode{0x2a}; }).bad_opcode, 1);
    EXPECT_EQ(drops_after([](F f) { f.udp().destination_port.set(53); }).not_roce, 1);
    EXPECT_EQ(drops_after([](F f) { f.ipv4().total_length.set(999); }).truncated, 1);
}

struct Refusal {
    const char* name;
    std::vector<Injected> packets;
    const char* nak;
};

class RefusedRequest : public testing::TestWithParam<Refusal> {};

TEST_P(RefusedRequest, GetsTheStandardNakAndTouchesNothing) {
    Script script;
    script.node.post_receive(1, {script.node.sge(0, 300)});
    const auto& packets = GetParam().packets;
    script.inject({packets.begin(), packets.end() - 1});
    const auto before = script.node.memory.bytes;
    script.inject({packets.back()});
    EXPECT_EQ(script.sent(), Lines{GetParam().nak});
    EXPECT_EQ(script.node.memory.bytes, before);
    EXPECT_EQ(script.node.state(), QpState::error);
    EXPECT_THAT(script.node.poll_statuses(), testing::ElementsAre(testing::Ne(Status::success)));
}

constexpr Injected first_of_write{.opcode = write_first, .psn = 100, .length = 256, .dma_length = 600};
constexpr Injected first_of_send{.opcode = send_first, .psn = 100, .length = 256};

const std::vector<Refusal> refusals{
    {"UnknownRkey",
     {{.opcode = write_only, .psn = 100, .length = 8, .dma_length = 8, .rkey = 5}},
     "nak 0x62 100"},
    {"WritePastTheEnd", {write(100, 65529)}, "nak 0x62 100"},
    {"WriteThatWouldOverrunLater",
     {{.opcode = write_first, .psn = 100, .length = 256, .address = 65000, .dma_length = 600}},
     "nak 0x62 100"},
    {"AddressThatWraps", {write(100, UINT64_MAX - 3)}, "nak 0x62 100"},
    {"ReadPastTheEnd", {read(100, 65537)}, "nak 0x62 100"},
    {"AtomicPastTheEnd", {{.opcode = fetch_add, .psn = 100, .address = 65536}}, "nak 0x62 100"},
    {"MisalignedAtomic", {{.opcode = fetch_add, .psn = 100, .address = 4, .operand = 1}}, "nak 0x61 100"},
    {"MiddleWithoutFirst", {{.opcode = write_middle, .psn = 100, .length = 256}}, "nak 0x61 100"},
    {"FirstWithinAMessage", {first_of_write, write(101)}, "nak 0x61 101"},
    {"SendWithinAWrite", {first_of_write, {.opcode = send_last, .psn = 101, .length = 8}}, "nak 0x61 101"},
    {"ShortMiddle", {first_of_write, {.opcode = write_middle, .psn = 101, .length = 128}}, "nak 0x61 101"},
    {"EarlyLast", {first_of_write, {.opcode = write_last, .psn = 101, .length = 8}}, "nak 0x61 101"},
    {"MoreThanTheDmaLength",
     {{.opcode = write_only, .psn = 100, .length = 16, .dma_length = 8}},
     "nak 0x61 100"},
    {"MoreThanTheMtu", {{.opcode = send_only, .psn = 100, .length = 260}}, "nak 0x61 100"},
    {"MoreThanTheReceive", {first_of_send, {.opcode = send_last, .psn = 101, .length = 45}}, "nak 0x61 101"},
    {"ReadOver2GiB", {read(100, 0x80000001)}, "nak 0x61 100"},
    {"SendWithInvalidate", {{.opcode = wire::Opcode{0x17}, .psn = 100, .length = 8}}, "nak 0x61 100"},
};

INSTANTIATE_TEST_SUITE_P(Responder, RefusedRequest, testing::ValuesIn(refusals),
                         [](const auto& refusal) { return refusal.param.name; });

TEST(Responder, ChecksTheRegionsRightsItsDomainAndTheQps) {
    const auto answer = [](const auto& key_for, Injected packet) {
        Script script;
        packet.rkey = key_for(script.node);
        script.inject({packet});
        return script.sent();
    };
    const auto read_only = [](test::Node& node) {
        return *node.device.register_memory({.pd = node.pd, .length = 64, .access = Access::remote_read});
    };
    const auto foreign = [](test::Node& node) {
        const PdId other = *node.device.allocate_pd(node.memory);
        return *node.device.register_memory({.pd = other, .length = 64, .access = Access::all});
    };
    const auto stale = [](test::Node& node) {
        node.device.deregister_memory(node.key);
        node.device.register_memory({.pd = node.pd, .length = 64, .access = Access::all});
        return node.key;
    };
    const auto closed_qp = [](test::Node& node) {
        node.device.modify_qp(node.qpn, {.access = Access::remote_read});
        return node.key;
    };
    EXPECT_EQ(answer(read_only, read(100, 8)), Lines{"response_only 100"});
    EXPECT_EQ(answer(read_only, write(100)), Lines{"nak 0x62 100"});
    EXPECT_EQ(answer(read_only, {.opcode = fetch_add, .psn = 100}), Lines{"nak 0x62 100"});
    EXPECT_EQ(answer(foreign, write(100)), Lines{"nak 0x62 100"});
    EXPECT_EQ(answer(stale, write(100)), Lines{"nak 0x62 100"});
    EXPECT_EQ(answer(closed_qp, write(100)), Lines{"nak 0x62 100"});
}

TEST(Responder, AnEmptyWriteOrReadNeedsNoKey) {
    Script script;
    script.inject(
        {{.opcode = write_only, .psn = 100, .rkey = 0}, {.opcode = read_request, .psn = 101, .rkey = 0}});
    EXPECT_EQ(script.sent(), Lines{"response_only 101"});
}

TEST(Responder, StopsWritingToARegionThatIsDeregisteredInMidMessage) {
    Script script;
    script.inject({first_of_write});
    script.node.device.deregister_memory(script.node.key);
    script.inject({{.opcode = write_middle, .psn = 101, .length = 256}});
    EXPECT_EQ(script.sent(), Lines{"nak 0x62 101"});
}

TEST(Responder, WithoutAReceiveItSendsAnRnrNakAndNoOther) {
    Script script;
    const Injected send{.opcode = send_only, .psn = 100, .length = 8, .ack_request = true};
    script.inject({send, write(101)});
    EXPECT_EQ(script.sent(), Lines{"nak 0x21 100"});
    script.node.post_receive(1, {script.node.sge(0, 8)});
    script.inject({send, write(101)});
    EXPECT_EQ(script.sent(), Lines{"ack 101"});
    EXPECT_EQ(script.node.poll_statuses(), Statuses{Status::success});
}

TEST(Responder, AnswersInPsnOrder) {
    Script script;
    script.inject(
        {read(100, 600), write(103), {.opcode = fetch_add, .psn = 104}, write(105), write(106, 70000)});
    EXPECT_EQ(script.sent(), (Lines{"response_first 100", "response_middle 101", "response_last 102",
                                    "atomic_ack 104", "nak 0x62 106"}));
}

TEST(Responder, ServesTheRestOfARepeatedReadAndDropsWhatWasQueuedBehindIt) {
    Script script;
    script.inject({read(100, 600)});
    script.sent();
    script.inject({read(103, 600), read(101, 344, 256)});
    EXPECT_EQ(script.sent(), (Lines{"response_first 101", "response_last 102"}));
}

TEST(Responder, RefusesMoreReadsThanItHasResourcesFor) {
    Script script{{.reads = 1}};
    script.inject({read(100, 8), read(101, 8)});
    EXPECT_EQ(script.sent(), (Lines{"response_only 100", "nak 0x61 101"}));
}

TEST(Responder, ARepeatedAtomicGetsTheSavedValueAndIsNotExecutedAgain) {
    Script script;
    wire::store(script.node.memory.bytes.data(), std::uint64_t{40});
    for (int round = 0; round < 2; ++round) {
        script.inject({{.opcode = fetch_add, .psn = 100, .operand = 2}});
        EXPECT_EQ(test::parsed(script.sent_frames().at(0)).extension<wire::AtomicAckEth>().original.get(),
                  40);
    }
    EXPECT_EQ(wire::load<std::uint64_t>(script.node.memory.bytes.data()), 42);
}

TEST(Responder, AnAtomicSeesTheWriteBeforeItInTheSameBurst) {
    Script script;
    script.inject({write(100), {.opcode = fetch_add, .psn = 101, .operand = 1}});
    EXPECT_EQ(wire::load<std::uint64_t>(script.node.memory.bytes.data()), 0x5a5a5a5a5a5a5a5b);
}

TEST(Responder, NeitherAcknowledgesNorCompletesWhatMemoryRefused) {
    Script script;
    script.node.memory.hole_begin = 100;
    script.node.memory.hole_end = 108;
    std::vector<Injected> burst;
    for (std::uint32_t i = 0; i < 3; ++i) {
        script.node.post_receive(i, {script.node.sge(std::uint64_t{i} * 100, 8)});
        burst.push_back({.opcode = send_only, .psn = 100 + i, .length = 8, .ack_request = true});
    }
    const auto third = copy_of(script.node.bytes(200, 8));
    script.inject(burst);
    EXPECT_EQ(script.sent(), Lines{"nak 0x63 101"});
    EXPECT_EQ(script.node.poll_statuses(),
              (Statuses{Status::success, Status::local_protection_error, Status::flushed}));
    EXPECT_EQ(copy_of(script.node.bytes(200, 8)), third);
}

TEST(Responder, AReadOfMemoryThatFailsEndsInANak) {
    Script script;
    script.node.memory.hole_begin = 300;
    script.node.memory.hole_end = 301;
    script.inject({read(100, 1000)});
    EXPECT_EQ(script.sent(), (Lines{"response_first 100", "nak 0x63 101"}));
    EXPECT_EQ(script.pool.in_use(), 0);
}

}  // namespace
}  // namespace spindrift::rnic
