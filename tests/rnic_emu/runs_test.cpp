// Runs of alike packets take shorter ways. Each test compares a burst with the same packets one at a time.
#include <gtest/gtest.h>

#include "common/core/random.hpp"
#include "tests/rnic_emu/support/script.hpp"

namespace spindrift::rnic {
namespace {

using test::FrameBytes;
using test::Script;
using wire::Opcode;

constexpr std::uint64_t seeds = 300;

test::NodeOptions draw_options(Random& random) {
    test::NodeOptions options{.ipv6 = random.chance(0.3)};
    options.vlan = random.chance(0.3) ? std::optional<std::uint16_t>{7} : std::nullopt;
    options.rnic.window = random.chance(0.3) ? 20 : 0;
    return options;
}

std::vector<FrameBytes> drain(Script& script, std::size_t burst) {
    std::vector<FrameBytes> frames;
    std::array<Packet, max_burst> room{};
    while (script.node.device.next_departure(0) <= Time{}) {
        for (const Packet packet :
             std::span{room}.first(script.node.device.transmit({}, 0, std::span{room}.first(burst)))) {
            frames.push_back(test::take_bytes(script.pool, packet));
        }
    }
    return frames;
}

std::vector<std::tuple<std::uint64_t, Status, Operation, std::uint32_t>> completions_of(Script& script) {
    std::vector<std::tuple<std::uint64_t, Status, Operation, std::uint32_t>> all;
    for (const Completion& completion : script.node.poll()) {
        all.emplace_back(completion.id, completion.status, completion.operation, completion.length);
    }
    return all;
}

/// Each request is mostly like the one before.
void post_requests(test::Node& node, Random random) {
    constexpr std::array<std::uint32_t, 7> lengths{0, 1, 64, 255, 256, 1500, 9000};
    SendRequest request{.operation = Operation::write};
    std::uint32_t length = 64;
    for (; request.id < 100; ++request.id) {
        length = random.chance(0.1) ? lengths[random.below(lengths.size())] : length;
        request.operation = random.chance(0.1) ? static_cast<Operation>(random.below(2)) : request.operation;
        request.solicited ^= random.chance(0.05);
        request.immediate = random.chance(0.05) ? std::optional<std::uint32_t>{7} : std::nullopt;
        request.signalled = random.chance(0.8);
        request.remote_address = random.next();
        request.rkey = static_cast<Key>(random.next());
        std::vector sges{node.sge(random.below(50'000), length)};
        sges[0].address += random.chance(0.003) ? 1 << 16 : 0;
        sges[0].lkey += random.chance(0.003) ? 1 : 0;
        if (random.chance(0.03)) {
            sges = {node.sge(0, length / 2), node.sge(9, length - length / 2)};
        }
        node.post(request, sges);
    }
}

TEST(Runs, ARequesterSendsAndCompletesAsItDoesOnePacketAtATime) {
    std::size_t packets = 0;
    for (std::uint64_t seed = 0; seed < seeds; ++seed) {
        SCOPED_TRACE(seed);
        Random random{seed};
        const test::NodeOptions options = draw_options(random);
        const test::Connection connection{.send_psn = Psn{0xffff00},
                                          .mtu = random.chance(0.5) ? 256U : 1024U};
        Script whole{connection, options};
        Script single{connection, options};
        for (Script* script : {&whole, &single}) {
            post_requests(script->node, random);
        }
        for (std::vector<FrameBytes> sent; !(sent = drain(whole, max_burst)).empty();
             packets += sent.size()) {
            ASSERT_EQ(sent, drain(single, 1));
            for (FrameBytes& frame : sent) {
                single.inject({{.psn = test::parsed(frame).bth().psn().value()}});
            }
            whole.inject({{.psn = test::parsed(sent.back()).bth().psn().value()}});
            ASSERT_EQ(completions_of(whole), completions_of(single));
        }
        EXPECT_EQ(whole.node.device.counters().data_packets, single.node.device.counters().data_packets);
    }
    EXPECT_GT(packets, 100 * seeds);
}

TEST(Runs, MemoryThatFailsInMidRunEndsItThere) {
    Script script;
    script.node.memory.hole_begin = std::uint64_t{5} * 256;
    script.node.memory.hole_end = script.node.memory.hole_begin + 1;
    script.node.post({.operation = Operation::send}, {script.node.sge(0, 20 * 256)});
    EXPECT_EQ(script.sent(), (std::vector<std::string>{"send_first 100", "send_middle 101", "send_middle 102",
                                                       "send_middle 103", "send_middle 104"}));
    EXPECT_EQ(script.node.poll_statuses(), std::vector{Status::local_protection_error});
}

TEST(Runs, ARunStopsWhereTheBuffersOrTheLinkDo) {
    Script poor;
    poor.pool.set_limit(20);
    poor.node.post({.operation = Operation::write}, {poor.node.sge(0, 100 * 256)});
    const std::vector<std::string> lines = poor.sent();
    ASSERT_EQ(lines.size(), 100);
    EXPECT_EQ(lines[50], "write_middle 150");

    Script shaped{{}, {.rate = gbps(1)}};
    shaped.node.post({.operation = Operation::write}, {shaped.node.sge(0, 100 * 256)});
    EXPECT_EQ(shaped.sent().size(), 1);
}

TEST(Runs, AResponderChecksEveryByteOfEveryPacket) {
    constexpr std::uint32_t count = 12;
    for (const auto& [length, is_ipv6] : {std::pair{64U, false}, {64U, true}, {512U, false}}) {
        const test::NodeOptions options{.ipv6 = is_ipv6,
                                        .vlan = is_ipv6 ? std::optional<std::uint16_t>{7} : std::nullopt};
        for (std::size_t flipped = 0; flipped < 180; ++flipped) {
            SCOPED_TRACE(flipped);
            Script whole{{.mtu = 1024}, options};
            Script single{{.mtu = 1024}, options};
            std::vector<FrameBytes> burst;
            burst.reserve(count);
            for (std::uint32_t index = 0; index < count; ++index) {
                burst.push_back(whole.build({.opcode = Opcode::write_only,
                                             .psn = 100 + index,
                                             .length = length,
                                             .address = std::uint64_t{index} * length,
                                             .dma_length = length}));
            }
            FrameBytes& victim = burst[1 + flipped % (count - 1)];
            victim[flipped % victim.size()] ^= std::byte{3};
            whole.inject_frames(burst);
            for (const FrameBytes& frame : burst) {
                single.inject_frames({frame});
            }
            const Counters counters = whole.node.device.counters();
            ASSERT_EQ(whole.node.memory.bytes, single.node.memory.bytes);
            ASSERT_GE(counters.received_bytes, length);
            ASSERT_EQ(counters.received_bytes, single.node.device.counters().received_bytes);
            ASSERT_EQ(counters.icrc_errors, single.node.device.counters().icrc_errors);
            ASSERT_EQ(counters.ecn_marked_packets, single.node.device.counters().ecn_marked_packets);
        }
    }
}

}  // namespace
}  // namespace spindrift::rnic
