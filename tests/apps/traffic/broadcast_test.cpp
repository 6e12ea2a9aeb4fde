// A broadcast's receiver as the judge of what its root believes.
#include <gtest/gtest.h>

#include "apps/host/host.hpp"
#include "apps/workload/kinds/broadcast/settings.hpp"
#include "common/core/heap_pool.hpp"
#include "common/wire/icrc.hpp"
#include "tests/rnic_emu/support/link.hpp"
#include "tests/rnic_emu/support/node.hpp"

namespace spindrift::apps::workload {
namespace {

TEST(Broadcast, MessagesThatWereAcknowledgedAndNeverCameAreCorrupt) {
    constexpr std::uint32_t size = 1000;
    for (const bool verify : {true, false}) {
        HeapPool pool;
        HostSettings settings{.port = test::port_of(1, {.rate = gbps(100)})};
        const auto receiver = make_host(settings, pool, {.seed = 2, .min_cm_interval = {}});
        settings.port = test::port_of(0, {.rate = gbps(100)});
        settings.workloads.push_back({.name = "w",
                                      .part = BroadcastSettings{.to = {test::address_of(1)},
                                                                .algorithm = Algorithm::unicast,
                                                                .size = {size},
                                                                .count = 5,
                                                                .verify = verify}});
        const auto root = make_host(settings, pool, {.seed = 1, .min_cm_interval = {}});
        test::Link link{*root, *receiver, pool};

        // As a faulty switch might, the link passes three messages on and acknowledges all five.
        int messages = 0;
        wire::Psn latest;
        link.filter = [&](int, const wire::Frame& frame) {
            if (frame.is_roce && frame.payload_length() == size) {
                latest = frame.bth().psn();
                return ++messages <= 3;
            }
            if (frame.is_roce && frame.bth().opcode == wire::Opcode::acknowledge) {
                frame.bth().ack_request_and_psn.set(latest.value());
                wire::write_icrc(frame);
            }
            return true;
        };
        ASSERT_TRUE(link.run_until([&] { return root->is_finished(); }));

        const Result result = root->snapshot().workloads.at(0);
        EXPECT_EQ(result.completed, 5);
        EXPECT_EQ(result.corrupt_bytes, 2 * size) << "verify " << verify;
        EXPECT_FALSE(result.ok());
        EXPECT_EQ(receiver->snapshot().served.bytes, 3 * size);
        EXPECT_EQ(receiver->snapshot().served.corrupt_bytes, 2 * size);
    }
}

}  // namespace
}  // namespace spindrift::apps::workload
