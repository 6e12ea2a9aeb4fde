// What an RNIC gives to its peers' workloads, and takes back.
#include <gmock/gmock.h>

#include "apps/host/host.hpp"
#include "apps/traffic/admission.hpp"
#include "apps/traffic/pattern_memory.hpp"
#include "apps/workload/kinds/broadcast/settings.hpp"
#include "apps/workload/kinds/flows/lists.hpp"
#include "apps/workload/kinds/stream/kind.hpp"
#include "common/core/heap_pool.hpp"
#include "tests/rnic_emu/support/link.hpp"
#include "tests/rnic_emu/support/node.hpp"

namespace spindrift::apps::workload {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

struct Pair {
    Pair(const Part& kind, const rnic::Settings& serving, const rnic::Settings& sending = {})
        : sender(make_host({.rnic = sending,
                            .port = test::port_of(0, {.rate = gbps(100)}),
                            .workloads = {{.name = "w", .part = kind}}},
                           pool, {.seed = 1})),
          server(
              make_host({.rnic = serving, .port = test::port_of(1, {.rate = gbps(100)})}, pool, {.seed = 2})),
          link(*sender, *server, pool) {}

    Result run() {
        EXPECT_TRUE(link.run_until([&] { return sender->is_finished(); }));
        return sender->snapshot().workloads.at(0);
    }
    ServedResult served() const { return server->snapshot().served; }

    HeapPool pool;
    std::unique_ptr<Host> sender;
    std::unique_ptr<Host> server;
    test::Link link;
};

std::vector<Part> both_kinds(std::uint64_t count) {
    return {StreamSettings{.to = test::address_of(1), .count = count},
            BroadcastSettings{.to = {test::address_of(1)}, .algorithm = Algorithm::unicast, .count = count}};
}

TEST(Serving, OnlyTheListedPeersAreServed) {
    for (const Part& kind : both_kinds(2)) {
        Pair listed{kind, {.serve = {{test::address_of(0), 32}}}};
        EXPECT_TRUE(listed.run().ok());
        EXPECT_EQ(listed.served().memory_bytes, 0);

        for (const auto& others : {std::vector<wire::IpPrefix>{}, {{test::address_of(2), 32}}}) {
            Pair stranger{kind, {.serve = others}};
            EXPECT_THAT(stranger.run().errors, Contains(HasSubstr("not in the receiver's rnic.serve")));
            EXPECT_EQ(stranger.served().flows, 0);
            EXPECT_EQ(stranger.served().refused_flows, 1);
        }
    }
}

TEST(Serving, QpsBeyondTheMemoryAreRefused) {
    constexpr Bytes memory = kibibytes(64);
    Pair pair{StreamSettings{.to = test::address_of(1), .op = Op::send, .count = 100, .qps = 100},
              {.serve_memory = memory}};
    EXPECT_THAT(pair.run().errors, Contains(HasSubstr("rnic.serve_memory is used up")));
    EXPECT_EQ(pair.served().flows, memory.count / Admission::memory_of_qp(1, 128));
    EXPECT_EQ(pair.served().memory_bytes, 0);
}

TEST(Serving, TheDeepestSenderNeedsFewReceives) {
    Pair pair{StreamSettings{.to = test::address_of(1),
                             .op = Op::send,
                             .size = {8},
                             .count = 40'000,
                             .depth = limits::work_requests},
              {.serve_memory = kibibytes(64)}};
    EXPECT_EQ(pair.run().completed, 40'000);
    EXPECT_EQ(pair.sender->snapshot().counters.retransmitted_packets, 0);
}

TEST(Serving, APeerThatVanishesIsDroppedWhateverTimeoutItChose) {
    for (const Part& kind : both_kinds(1'000'000)) {
        Pair pair{kind, {}, {.ack_timeout = seconds(3600)}};
        ASSERT_TRUE(pair.link.run_until([&] { return pair.served().flows == 1; }));
        pair.link.run_for(microseconds(100));
        pair.link.impairments.loss = 1;
        pair.link.run_for(seconds(25));
        EXPECT_GT(pair.served().memory_bytes, 0);
        pair.link.run_for(seconds(15));
        EXPECT_EQ(pair.served().memory_bytes, 0);
        EXPECT_THAT(pair.served().errors, ElementsAre("198.18.0.10 has not answered for 30 s"));
    }
}

TEST(Serving, APeerThatIsOnlyIdleIsKept) {
    const PlannedFlow flow{.to = test::address_of(1), .bytes = 1000};
    Pair pair{FlowListSettings{{flow}}, {}, {.ack_timeout = seconds(15)}};
    // The server's probes are answered, and the flow's own packet is lost for a long time.
    pair.link.filter = [&](int, const wire::Frame& frame) {
        return !frame.is_roce || frame.payload_length() != flow.bytes ||
               pair.link.now() > Time{} + seconds(40);
    };
    EXPECT_TRUE(pair.run().ok());
    EXPECT_GT(pair.link.now(), Time{} + seconds(40));
}

TEST(Serving, ScatteredWritesAreRememberedOnlyUpToALimit) {
    PatternMemory memory;
    std::byte byte{};
    const auto write = [&](std::uint32_t tag, std::uint64_t address) {
        return memory.scatter(std::array{Transfer{address, &byte, 1, tag, nullptr}});
    };
    const auto scatter_all = [&](std::uint32_t tag) {
        std::size_t islands = 0;
        while (write(tag, 2 * islands + 2) == 1) {
            ++islands;
        }
        return islands;
    };
    const std::uint32_t first = memory.open(1);
    EXPECT_EQ(scatter_all(first), PatternMemory::max_islands);
    EXPECT_EQ(write(first, 3) + write(first, 1U << 30), 2) << "joining two makes room for one";

    std::size_t in_all = PatternMemory::max_islands;
    while (const std::size_t more = scatter_all(memory.open(1))) {
        in_all += more;
    }
    EXPECT_EQ(in_all, PatternMemory::max_islands_in_all);
    memory.close(first);
    EXPECT_EQ(scatter_all(memory.open(1)), PatternMemory::max_islands);
}

}  // namespace
}  // namespace spindrift::apps::workload
