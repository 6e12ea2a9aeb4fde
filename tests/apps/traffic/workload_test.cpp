#include <gmock/gmock.h>

#include "apps/host/host.hpp"
#include "apps/traffic/pattern_memory.hpp"
#include "apps/workload/kinds/stream/kind.hpp"
#include "common/core/heap_pool.hpp"
#include "common/wire/icrc.hpp"
#include "tests/rnic_emu/support/link.hpp"
#include "tests/rnic_emu/support/node.hpp"

namespace spindrift::apps::workload {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

/// Host 0 streams to host 1, which may stream back.
struct Hosts {
    explicit Hosts(const StreamSettings& forward,
                   const std::optional<StreamSettings>& backward = std::nullopt)
        : a(make(0, forward)), b(make(1, backward)), link(*a, *b, pool) {}

    std::unique_ptr<Host> make(int index, std::optional<StreamSettings> stream) {
        HostSettings settings{.rnic = {.ack_timeout = milliseconds(1), .connect_timeout = seconds(1)},
                              .port = test::port_of(index, {.rate = gbps(100), .knows_peer = false})};
        if (stream) {
            stream->to = test::address_of(1 - index);
            settings.workloads.push_back({.name = "bulk", .part = *stream, .start = microseconds(50)});
        }
        return make_host(settings, pool, {.seed = 1U + index, .min_cm_interval = {}});
    }

    Result run() {
        EXPECT_TRUE(link.run_until([&] { return a->is_finished(); }));
        return a->snapshot().workloads.at(0);
    }

    HeapPool pool;
    std::unique_ptr<Host> a;
    std::unique_ptr<Host> b;
    test::Link link;
};

class EveryOp : public testing::TestWithParam<Op> {};

TEST_P(EveryOp, VerifiesUnderLoss) {
    for (const std::uint64_t size : {0, 1, 1025, 100'003}) {
        Hosts hosts{{.op = GetParam(), .size = {size}, .count = 50, .qps = 3, .depth = 4}};
        hosts.link.impairments.loss = 0.02;
        const Result result = hosts.run();
        EXPECT_THAT(result.errors, ElementsAre());
        EXPECT_EQ(result.completed, 50);
        EXPECT_EQ(result.corrupt_bytes, 0);
        EXPECT_EQ(hosts.b->snapshot().served.bytes, 50 * size);
    }
}

TEST_P(EveryOp, FindsAByteThatChangedUnderAValidIcrc) {
    Hosts hosts{{.op = GetParam(), .size = kibibytes(8), .count = 4}};
    int data_packets = 0;
    hosts.link.filter = [&](int, const wire::Frame& frame) {
        if (frame.is_roce && frame.payload_length() == 1024 && ++data_packets == 13) {
            frame.payload()[77] ^= std::byte{1};
            wire::write_icrc(frame);
        }
        return true;
    };
    const Result result = hosts.run();
    EXPECT_EQ(result.corrupt_bytes, 1);
    EXPECT_FALSE(result.ok());
}

TEST_P(EveryOp, RunsUnverifiedFromAPlainBuffer) {
    const Result result = Hosts{{.op = GetParam(), .count = 10, .verify = false}}.run();
    EXPECT_TRUE(result.ok());
    EXPECT_EQ(result.bytes, 10 * 65536);
    EXPECT_EQ(result.corrupt_bytes, std::nullopt);
}

INSTANTIATE_TEST_SUITE_P(Stream, EveryOp, testing::Values(Op::send, Op::write, Op::read));

TEST(Stream, ADurationTakesItsRateFromTheWindowAndSendsNoMore) {
    const Result result = Hosts{{.size = mebibytes(1), .duration = milliseconds(2)}}.run();
    EXPECT_TRUE(result.ok());
    EXPECT_EQ(result.first_post, Time{} + microseconds(50));
    EXPECT_EQ(result.messages, 23);
    EXPECT_EQ(result.completed, 23);
    EXPECT_NEAR(*result.goodput_gbps(), 100.0 * 1024 / (1024 + 82), 0.2);
}

TEST(Stream, ConnectsMoreQpsThanItShakesHandsForAtOnce) {
    Hosts hosts{{.size = {64}, .count = 3000, .qps = 1000}};
    EXPECT_EQ(hosts.run().completed, 3000);
    EXPECT_EQ(hosts.b->snapshot().served.flows, 1000);
    EXPECT_EQ(hosts.a->snapshot().drops.control_queue_full, 0);
}

TEST(Stream, APeerThatNeverAnswersIsNamedAfterOneTimeout) {
    Hosts hosts{{.count = 5, .qps = 200}};
    hosts.link.impairments.loss = 1;
    const Result result = hosts.run();
    EXPECT_THAT(result.errors, ElementsAre(HasSubstr("no answer from 198.18.0.11 within 1 s")));
    EXPECT_EQ(result.failed, 5);
    EXPECT_LT(hosts.link.now(), Time{} + milliseconds(1100));
}

TEST(Stream, APeerThatDiesIsNamedOnBothSides) {
    Hosts hosts{{.count = 1'000'000}, StreamSettings{.count = 1}};
    hosts.link.run_for(microseconds(500));
    hosts.link.impairments.loss = 1;
    const Result result = hosts.run();
    EXPECT_THAT(
        result.errors,
        ElementsAre(testing::ContainsRegex("QP 0x.* to 198.18.0.11 .* PSN 0x.* IBV_WC_RETRY_EXC_ERR")));
    EXPECT_EQ(result.completed + result.failed, 1'000'000);

    EXPECT_TRUE(hosts.link.run_until([&] { return hosts.b->is_finished(); }));
    EXPECT_THAT(hosts.b->snapshot().served.errors, ElementsAre(HasSubstr("IBV_WC_RETRY_EXC_ERR")));
    EXPECT_FALSE(hosts.b->snapshot().ok());
}

TEST(Stream, ManyQpsTakeNoLongerToGiveUpOnADeadPeerAndClaimNoVerdict) {
    Hosts hosts{{.size = {64}, .count = 1'000'000, .qps = 1000, .depth = 1}};
    hosts.link.run_for(microseconds(500));
    hosts.link.impairments.loss = 1;
    const Result result = hosts.run();
    // One QP's retries, one disconnect's, and the host's last wait for its peers.
    EXPECT_LT(hosts.link.now(), Time{} + milliseconds(1 + 27 + 32 + 7));
    EXPECT_GT(result.bytes, 0);
    EXPECT_EQ(result.corrupt_bytes, std::nullopt);
}

TEST(Stream, EndsAtItsCountOrItsDurationWhicheverComesFirst) {
    EXPECT_EQ((Hosts{{.size = mebibytes(1), .count = 3, .duration = milliseconds(2)}}.run().messages), 3);
    EXPECT_EQ((Hosts{{.size = mebibytes(1), .count = 99, .duration = milliseconds(2)}}.run().messages), 23);
}

TEST(Stream, AHostWaitsForItsPeersWorkload) {
    Hosts hosts{{.count = 1}, StreamSettings{.duration = milliseconds(20), .verify = false}};
    hosts.run();
    EXPECT_GT(hosts.link.now(), Time{} + milliseconds(20));
    EXPECT_TRUE(hosts.b->snapshot().ok());
}

TEST(Stream, StoppingTheSenderGivesAVerifiedPartialResult) {
    Hosts hosts{{.count = 1'000'000}};
    hosts.link.run_for(microseconds(500));
    hosts.a->stop(hosts.link.now());
    const Result result = hosts.run();
    EXPECT_TRUE(result.is_partial);
    EXPECT_TRUE(result.ok());
    EXPECT_GT(result.bytes, 0);
    EXPECT_EQ(result.corrupt_bytes, 0);
    EXPECT_LT(hosts.link.now(), Time{} + microseconds(505));
    EXPECT_EQ(hosts.b->snapshot().served.bytes, result.bytes);
}

TEST(Stream, StoppingTheServerTellsTheSenderAtOnce) {
    Hosts hosts{{.count = 1'000'000, .qps = 2}};
    hosts.link.run_for(microseconds(500));
    hosts.b->stop(hosts.link.now());
    EXPECT_THAT(hosts.run().errors, testing::Contains(HasSubstr("disconnected before the transfer ended")));
    EXPECT_TRUE(hosts.b->is_finished());
    EXPECT_EQ(hosts.a->snapshot().counters.timeouts, 0);
}

TEST(PatternMemory, CountsMisplacedAndMissingBytes) {
    PatternMemory memory;
    const std::uint32_t tag = memory.open(5);
    std::array<std::byte, 100> frame{};
    const auto move = [&](std::uint64_t from, std::uint64_t to) {
        memory.gather(std::array{Transfer{from, frame.data(), 100, tag, nullptr}});
        memory.scatter(std::array{Transfer{to, frame.data(), 100, tag, nullptr}});
    };
    move(0, 0);
    move(300, 300);
    move(200, 200);
    EXPECT_EQ(memory.corrupt_bytes(tag, 100), 0);
    EXPECT_EQ(memory.corrupt_bytes(tag, 250), 100);
    EXPECT_EQ(memory.corrupt_bytes(tag, 450), 150);
    move(100, 100);
    EXPECT_EQ(memory.corrupt_bytes(tag, 400), 0);
    move(8, 0);
    EXPECT_GT(memory.corrupt_bytes(tag, 400), 90);
}

}  // namespace
}  // namespace spindrift::apps::workload
