// Whole fabrics under any mix of mechanisms. A failure prints its scenario, which `spindrift run` replays.
// Each seed draws a star, leaf-spine or fat-tree of 2 to 12 hosts with parallel links and mixed rates; up to
// three classes with any schemes, also with tables and pools that are too small; up to four workloads; and up
// to four faults, which heal within 440 us. Under PFC, loss, corruption, duplicates and delay spare its
// frames. Order needs no check of its own: a SEND that came out of order would land in the wrong receive. No
// QP, gap, pool entry, hold queue or packet buffer may be left, and no group unless frames were lost.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include "apps/fabric/fabric.hpp"
#include "apps/workload/kinds/broadcast/kind.hpp"
#include "rnic_emu/device/device.hpp"
#include "switch/buffer/plan.hpp"
#include "tests/apps/fabric/drawn_scenario.hpp"

namespace spindrift::test {
namespace {

using namespace apps;

struct Totals {
    switching::Counters switches;
    Counts schemes;
    switching::Drops drops;
    rnic::Counters rnics;
};

void run_until_quiet(Fabric& fabric) {
    const Time limit = Time{} + seconds(2);
    while (!fabric.have_workloads_ended() && !fabric.has_drained() && fabric.now() < limit) {
        fabric.run_until(std::max(fabric.now() + microseconds(50), fabric.driver().next_event()));
    }
    EXPECT_TRUE(fabric.have_workloads_ended()) << "stuck";
    // Long enough for the last disconnections, and for Themis to forget the QPs that CM did not tell it of.
    fabric.run_until(fabric.now() + seconds(30));
}

void expect_nothing_kept(Fabric& fabric) {
    const Topology& topology = fabric.plan().topology();
    for (NodeId node = 0; node < topology.node_count(); ++node) {
        const std::size_t kept = topology.is_host(node) ? fabric.host(node).device().qpns().size()
                                                        : fabric.shard(node).held_packets();
        EXPECT_EQ(kept, 0) << topology.nodes[node].name << " has kept QPs or packets";
    }
}

std::uint64_t receivers_of(const WorkloadKeys& workload, const Topology& topology) {
    const auto* broadcast = std::any_cast<workload::BroadcastKind>(&workload.own);
    return broadcast != nullptr ? broadcast->members.value_or(topology.host_count()) - 1 : 1;
}

void expect_delivery(const FabricPlan& plan, const Summary& summary, std::uint64_t received_bytes) {
    std::uint64_t bytes = 0;
    bool has_begun_again = false;
    for (std::size_t index = 0; index < summary.workloads.size(); ++index) {
        const workload::Result& result = summary.workloads[index].totals;
        EXPECT_EQ(result.errors, std::vector<std::string>{}) << result.name;
        EXPECT_TRUE(result.completed == result.messages && result.completed > 0) << result.name;
        std::uint64_t over_nvlink = 0;
        for (const MessageRow& row : summary.workloads[index].rows) {
            over_nvlink += row.message.is_over_nvlink ? row.message.bytes : 0;
        }
        EXPECT_EQ(result.corrupt_bytes, 0) << result.name;
        bytes +=
            (result.bytes - over_nvlink) * receivers_of(plan.scenario().workloads[index], plan.topology());
        has_begun_again |= result.fallback.has_value();
    }
    EXPECT_TRUE(has_begun_again ? received_bytes >= bytes : received_bytes == bytes)
        << received_bytes << " bytes were accepted of " << bytes;
    EXPECT_TRUE(summary.ok());
}

void expect_lossless(const NodeResult& node, PrioritySet lossless) {
    for (const switching::PortSnapshot& port : node.switch_snapshot.value().ports) {
        for (Priority priority = 0; priority < priority_count; ++priority) {
            const switching::QueueCounters& queue = port.priorities[priority];
            EXPECT_EQ((lossless >> priority & 1) != 0 ? queue.buffer_full : 0, 0) << node.name;
            EXPECT_EQ(queue.queued_bytes, 0) << node.name;
        }
    }
}

Totals run_and_check(const std::string& scenario, std::size_t threads = 1) {
    SCOPED_TRACE("the scenario\n" + scenario);
    config::Document document = config::Document::from_text(scenario);
    const FabricPlan plan{document, "config.toml", Clock::virtual_time};
    Fabric fabric{plan, {}, {}, threads};
    run_until_quiet(fabric);
    expect_nothing_kept(fabric);
    const Summary summary = fabric.finish();

    const PrioritySet lossless = protected_priorities(plan.switch_settings(plan.topology().leaf(0)));
    const bool is_all_lossless = plan.scenario().switches.pfc.enabled &&
                                 std::ranges::all_of(plan.scenario().classes, &TrafficClass::lossless);
    Totals totals;
    std::uint64_t fault_drops = 0;
    for (const NodeResult& node : summary.nodes) {
        fault_drops += node.fault_drops();
        if (node.switch_snapshot) {
            expect_lossless(node, lossless);
            merge_counters(totals.switches, node.switch_snapshot->counters);
            merge_counts(totals.schemes, node.switch_snapshot->scheme_counts);
            merge_counters(totals.drops, node.switch_snapshot->drops);
        } else if (node.rnic_snapshot) {
            EXPECT_EQ(is_all_lossless ? node.rnic_snapshot->drops.buffer_full : 0, 0) << node.name;
            merge_counters(totals.rnics, node.rnic_snapshot->counters);
            merge_counts(totals.schemes, node.rnic_snapshot->scheme_counts);
        }
        EXPECT_EQ(node.mbufs_leaked, 0);
    }
    expect_delivery(plan, summary, totals.rnics.received_bytes);
    EXPECT_EQ(totals.rnics.recovery_gaps_open, 0);
    EXPECT_EQ(totals.rnics.recovery_pool_bytes, 0);
    EXPECT_EQ(totals.switches.hold_queues_in_use, 0);
    // Switches keep no timers, so a group whose teardown was lost stays until its room is needed.
    const bool has_lost_frames = fault_drops + totals.drops.buffer_full > 0;
    EXPECT_EQ(has_lost_frames ? 0 : totals.switches.multicast_groups, 0);
    EXPECT_EQ(value_of(totals.schemes, "themis_qps"), 0);
    return totals;
}

Totals run_seeds(std::uint64_t first, std::uint64_t count) {
    Totals all;
    for (std::uint64_t seed = first; seed < first + count; ++seed) {
        const Totals totals = run_and_check(draw_scenario(seed), seed % 20 < 2 ? 2 + seed / 20 % 2 : 1);
        merge_counters(all.switches, totals.switches);
        merge_counts(all.schemes, totals.schemes);
        merge_counters(all.drops, totals.drops);
        merge_counters(all.rnics, totals.rnics);
    }
    return all;
}

TEST(WholeFabric, AnyScenarioWithReceiptsDeliversAll) {
    const auto [first, count] = seeds_to_run(300);
    const Totals all = run_seeds(first_seed_with_receipts + first, count);
    const std::array met{all.switches.trimmed,
                         all.rnics.trimmed_packets,
                         all.rnics.receipts_sent,
                         all.rnics.receipts_declined,
                         value_of(all.schemes, "reps_freezes"),
                         all.switches.held_packets,
                         value_of(all.schemes, "naks_blocked"),
                         all.switches.multicast_copies};
    EXPECT_TRUE(std::ranges::min(met) > 0 || count < 300) << testing::PrintToString(met);
}

TEST(WholeFabric, AnyScenarioWithJobsDeliversAll) {
    const auto [first, count] = seeds_to_run(300);
    EXPECT_GT(run_seeds(first_seed_with_jobs + first, count).rnics.received_bytes, 0);
}

TEST(WholeFabric, AnyScenarioDeliversAllOnceItsFaultsHaveHealed) {
    const auto [first, count] = seeds_to_run(300);
    const Totals all = run_seeds(first, count);
    const bool has_met_everything =
        std::min({value_of(all.schemes, "naks_blocked"), value_of(all.schemes, "naks_generated"),
                  all.switches.held_packets, all.switches.multicast_resends_filtered,
                  all.switches.pause_frames, all.drops.buffer_full, all.rnics.cnps_received,
                  all.rnics.selective_naks_sent, all.rnics.recovery_pool_exhausted, all.rnics.timeouts,
                  all.rnics.icrc_errors}) > 0;
    EXPECT_TRUE(has_met_everything || count < 300);
}

TEST(WholeFabric, HeadroomCoversDuplicatesAndDelays) {
    for (const std::string_view fault : {R"(kind = "duplicate")", R"(kind = "delay", by = "20us")"}) {
        const Totals totals = run_and_check(fmt::format(R"(
topology = {{ kind = "star", delay = "3us" }}
rnic = {{ host_rate = "10Gbps", congestion_control = "none" }}
workload.w = {{ kind = "stream", from = 0, to = 1, count = 32 }}
fault.f = {{ {}, from = "leaf0", to = "host1", match = "data" }}
)",
                                                        fault));
        EXPECT_GT(totals.rnics.pause_frames, 0);
    }
}

/// Its NAKs would use up the sender's retries, and a blocked one would leave it waiting.
TEST(WholeFabric, ThemisLeavesAQpWithFasrAlone) {
    const Totals totals = run_and_check(R"(
topology = { kind = "leaf-spine", leaves = 2, spines = 3, hosts_per_leaf = 1 }
switch = { load_balancer = "themis", themis = { tail_timeout = "1us" } }
rnic = { recovery = "fasr", fasr = { records = 0 }, ack_timeout = "500us" }
workload.w = { kind = "stream", from = 0, to = 1, count = 8 }
fault.f = { kind = "delay", by = "3us", from = "spine0", to = "leaf1", until = "100us" }
)");
    EXPECT_GT(value_of(totals.schemes, "naks_passed"), 0);
    EXPECT_EQ(value_of(totals.schemes, "naks_blocked") + value_of(totals.schemes, "naks_generated"), 0);
}

TEST(WholeFabric, AGroupRegistersOnceItsRouteIsBack) {
    const Totals totals = run_and_check(R"(
topology = { kind = "leaf-spine", leaves = 2, spines = 1, hosts_per_leaf = 1 }
rnic = { ack_timeout = "500us" }
workload.w = { kind = "broadcast", from = 0, fallback = false }
fault.f = { kind = "down", from = "spine0", to = "leaf1", until = "200us" }
)");
    EXPECT_GT(totals.switches.multicast_refusals, 0);
}

struct Mechanisms {
    std::string_view load_balancer;
    std::string_view recovery;
};

/// Each of two classes has a unicast and a multicast workload of one tenant, under Palos, across a lossy
/// link.
std::string side_by_side(Mechanisms one, Mechanisms other) {
    std::string scenario = R"(
topology = { kind = "leaf-spine", leaves = 2, spines = 3, hosts_per_leaf = 2, fabric_rate = "25Gbps" }
switch = { gemma = { threshold = 2 }, priority_weights = [1, 1, 1, 1, 1, 0, 0, 0] }
rnic = { scheduler = "palos", ack_timeout = "2ms" }
fault.flaky = { kind = "loss", from = "spine*", to = "leaf1", probability = 0.01, match = "data" }
)";
    for (const auto& [index, mechanisms] : {std::pair{1, one}, std::pair{2, other}}) {
        scenario += fmt::format(R"(
class.c{0} = {{ dscp = {0}, priority = {0}, load_balancer = "{1}", recovery = "{2}" }}
tenant.t{0} = {{ weight = {0} }}
workload.unicast{0} = {{ kind = "alltoall", class = "c{0}", tenant = "t{0}", size = "400KB" }}
workload.multicast{0} = {{ kind = "broadcast", class = "c{0}", tenant = "t{0}", from = 0, size = "200KB", fallback = false }}
)",
                                index, mechanisms.load_balancer, mechanisms.recovery);
    }
    return scenario;
}

constexpr std::array<std::string_view, 8> load_balancers{"ecmp",    "random", "adaptive", "themis",
                                                         "letflow", "conga",  "conweave", "gemma"};

void expect_pair_works(Mechanisms one, Mechanisms other) {
    const Totals totals = run_and_check(side_by_side(one, other));
    EXPECT_GT(totals.switches.multicast_copies, 0);
    EXPECT_GT(totals.rnics.retransmitted_packets, 0);
    EXPECT_EQ(value_of(totals.schemes, "sprayed_packets") > 0,
              one.load_balancer == "themis" || other.load_balancer == "themis");
    EXPECT_EQ(totals.drops.bad_path_tag, 0);
}

TEST(WholeFabric, EveryLoadBalancerWorksWithEveryRecoveryScheme) {
    for (const std::string_view balancer : load_balancers) {
        expect_pair_works({balancer, "gbn"}, {balancer, "nic-sr"});
        expect_pair_works({balancer, "irn"}, {balancer, "fasr"});
    }
}

TEST(WholeFabric, EveryLoadBalancerWorksBesideEveryOther) {
    for (std::size_t one = 0; one < load_balancers.size(); ++one) {
        for (std::size_t other = 0; other < one; ++other) {
            expect_pair_works({load_balancers[one], "nic-sr"}, {load_balancers[other], "fasr"});
        }
    }
}

}  // namespace
}  // namespace spindrift::test
