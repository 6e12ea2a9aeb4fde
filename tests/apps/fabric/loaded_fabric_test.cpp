// Fabrics under load, with default timers: they must not only finish, but do so without standing still.
#include <gtest/gtest.h>

#include "apps/fabric/stall_watch.hpp"
#include "tests/apps/fabric/drawn_scenario.hpp"

namespace spindrift::test {
namespace {

using namespace apps;

/// No run can end before every link has sent what must cross it. A leaf's uplinks count as one.
Duration links_need(const FabricPlan& plan, const Summary& summary) {
    const Topology& topology = plan.topology();
    std::vector<std::array<std::uint64_t, 2>> bytes(topology.node_count());
    Time last_post;
    for (std::size_t index = 0; index < summary.workloads.size(); ++index) {
        const WorkloadReport& workload = summary.workloads[index];
        const std::size_t flip = plan.workloads().profiles[index].op == workload::Op::read ? 1 : 0;
        for (const MessageRow& row : workload.rows) {
            const std::array ends{row.source_host, row.destination_host};
            for (std::size_t end = 0; end < ends.size(); ++end) {
                bytes[ends[end]][end ^ flip] += row.message.bytes;
                const bool leaves_rack = topology.leaf_of(ends[0]) != topology.leaf_of(ends[1]);
                bytes[topology.leaf_of(ends[end])][end ^ flip] += leaves_rack ? row.message.bytes : 0;
            }
            last_post = std::max(last_post, workload.kind == "poisson" ? row.message.posted : Time{});
        }
    }
    Duration need = last_post - Time{};
    for (NodeId node = 0; node < topology.host_count() + topology.leaf_count; ++node) {
        Rate capacity;
        for (const LinkId id : topology.nodes[node].links) {
            const Link& link = topology.links[id];
            capacity.bits_per_second += link.a.node == node ? link.rate.bits_per_second : 0;
        }
        need = std::max(need, capacity.time_for(std::ranges::max(bytes[node])));
    }
    return need;
}

struct Outcome {
    Summary summary;
    switching::Counters switches;
    Counts schemes;
    rnic::Counters rnics;
    Duration need;
};

Outcome run(const std::string& scenario) {
    config::Document document = config::Document::from_text(scenario);
    const FabricPlan plan{document, "config.toml", Clock::virtual_time};
    Fabric fabric{plan, {}, {}};
    StallWatch watch{plan};
    while (!fabric.have_workloads_ended() && !fabric.has_drained() && fabric.now() < Time{} + seconds(2)) {
        fabric.run_until(watch.next_sample());
        watch.sample(fabric);
    }
    Outcome outcome{.rnics = fabric.rnic_counters()};
    outcome.summary = fabric.finish();
    watch.report(outcome.summary);
    for (const NodeResult& node : outcome.summary.nodes) {
        if (node.switch_snapshot) {
            merge_counters(outcome.switches, node.switch_snapshot->counters);
            merge_counts(outcome.schemes, node.switch_snapshot->scheme_counts);
        }
    }
    outcome.need = links_need(plan, outcome.summary);
    return outcome;
}

TEST(LoadedFabric, NoScenarioStandsStillOrTakesFarLongerThanItsLinksNeed) {
    const auto [first, count] = seeds_to_run(160);
    switching::Counters all;
    std::uint64_t naks_blocked = 0;
    for (std::uint64_t turn = 0; turn < count * 3 / 2; ++turn) {
        const LoadedScenario drawn =
            draw_loaded_scenario(first + (turn < count ? turn : first_seed_with_receipts + turn - count));
        SCOPED_TRACE("the scenario\n" + drawn.text);
        const Outcome outcome = run(drawn.text);
        const Summary& summary = outcome.summary;
        const Duration timed_out = nanoseconds(static_cast<std::int64_t>(outcome.rnics.longest_timed_out_ns));
        EXPECT_TRUE(summary.ok() && !summary.is_partial());
        EXPECT_GE(summary.elapsed, outcome.need);
        EXPECT_EQ(outcome.switches.watchdog_trips, 0);
        // Collisions and DCQCN cost a few times the links' need, and a fault lasts up to 1 ms. Several QPs
        // can time out one after the other.
        EXPECT_LE(summary.elapsed.microseconds(),
                  (outcome.need * 4 + milliseconds(1) + timed_out * 3).microseconds());
        // Only a QP that has lost its last packets may keep the fabric waiting.
        EXPECT_LE(summary.stalls.longest.microseconds(), timed_out.microseconds());
        if (!drawn.may_resend && outcome.switches.hold_overflows == 0) {
            EXPECT_EQ(outcome.rnics.naks_sent + outcome.switches.hold_timeouts, 0);
            EXPECT_EQ(summary.stalls.count, 0);
            // IRN's own timeouts are shorter than a full queue.
            EXPECT_EQ(drawn.text.find("irn") == std::string::npos ? outcome.rnics.timeouts : 0, 0);
        }
        merge_counters(all, outcome.switches);
        naks_blocked += value_of(outcome.schemes, "naks_blocked");
    }
    EXPECT_TRUE(std::min({all.pause_frames, all.held_packets, naks_blocked, all.route_notices}) > 0 ||
                count < 160);
}

}  // namespace
}  // namespace spindrift::test
