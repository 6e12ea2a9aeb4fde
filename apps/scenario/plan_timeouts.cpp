// The timeouts that a scenario leaves unset. docs/explanations/fabric.md has the rule.
#include "apps/host/policy_keys.hpp"
#include "apps/scenario/backlog.hpp"
#include "apps/scenario/plan.hpp"
#include "switch/buffer/plan.hpp"

namespace spindrift::apps {
namespace {

/// A verbs timeout of 10, and about what the ns-3 simulators wait.
constexpr Duration least_ack_timeout = nanoseconds(4096 << 10);
constexpr Duration longest_timeout = seconds(30);

Duration time_for(Rate rate, std::uint64_t bytes) {
    return rate.time_for(std::min(bytes, rate.bytes_in(longest_timeout).count));
}

/// Seven retries are all sent within 23 timeouts. That is to outlast a cut that heals, or that routes go
/// round.
Duration outlasting_cuts(const Scenario& scenario) {
    Duration longest;
    for (const Fault& fault : scenario.faults) {
        if (std::holds_alternative<Down>(fault.effect)) {
            longest =
                std::max(longest, std::min(fault.until.value_or(fault.at) - fault.at, longest_timeout * 20) +
                                      scenario.topology.reconvergence);
        }
    }
    return longest / 20;
}

}  // namespace

Rate FabricPlan::slowest_rate() const {
    Rate slowest = scenario_.rnic.host_rate.value_or(Rate{UINT64_MAX});
    for (const Cable& cable : cables_) {
        slowest = std::min(slowest, rates_of(cable).first);
    }
    return slowest;
}

Duration FabricPlan::longest_round_trip() const {
    constexpr std::int64_t links_there_and_back = 12;
    const Duration delay = std::ranges::max_element(topology_.links, {}, &Link::delay)->delay;
    return (delay + slowest_rate().time_for(mtu())) * links_there_and_back;
}

void FabricPlan::derive_timeouts(config::Document& document) {
    rnic::Settings& rnic = scenario_.rnic;
    BacklogLimits limits{.path_mtu = rnic.path_mtu};
    for (NodeId node = topology_.host_count(); node < topology_.node_count(); ++node) {
        const switching::Settings settings = switch_settings(node);
        const Bytes buffer = switching::BufferPlan{settings}.size();
        limits.of_one_pair = std::max(limits.of_one_pair, buffer);
        // Only pauses make one switch wait for the next.
        limits.of_all.count += scenario_.switches.pfc.enabled ? buffer.count : 0;
    }
    const std::uint64_t one_path = limits.of_one_pair.count * 4;
    limits.of_all.count = std::max(limits.of_all.count, one_path);
    for (const Cable& cable : cables_) {
        const Rate rate = rates_of(cable).first;
        limits.rates.push_back(topology_.is_host(cable.a.node) ? std::min(rate, rnic.host_rate.value_or(rate))
                                                               : rate);
    }

    const bool has_unplanned_traffic =
        clock_ == Clock::live || std::ranges::count(workloads_.profiles, workload::Profile::Timing::drawn,
                                                    &workload::Profile::timing) > 0;
    const Rate slowest = slowest_rate();
    const Duration read_wait =
        longest_read_wait(rnic, slowest, scenario_.workloads, workloads_, scenario_.changes);
    if (!document.is_set({"rnic", "ack_timeout"}) && !scenario_.like) {
        const Duration backlog = longest_backlog(topology_, workloads_, limits) +
                                 time_for(slowest, has_unplanned_traffic ? one_path : 0);
        const Duration wanted =
            std::min(std::max(longest_round_trip() * 2 + backlog + read_wait, outlasting_cuts(scenario_)),
                     longest_timeout);
        // A live node can lose its CPU for far longer, so there a daemon's timeout is the least.
        rnic.ack_timeout = std::max(microseconds(wanted / microseconds(1)),
                                    clock_ == Clock::live ? rnic.ack_timeout : least_ack_timeout);
    }
    warn_of_read_wait(rnic, read_wait, document);

    // It turns a pause into loss, so it allows for every buffer to be waiting for the slowest link.
    const Duration watchdog = std::max(
        microseconds(time_for(slowest, limits.of_all.count * 2) / microseconds(1)), milliseconds(100));
    if (switching::PfcSettings& pfc = scenario_.switches.pfc; pfc.enabled && !pfc.watchdog) {
        pfc.watchdog = watchdog;
    }
    if (rnic.pfc.enabled && !rnic.pfc.watchdog) {
        rnic.pfc.watchdog = watchdog;
    }
}

}  // namespace spindrift::apps
