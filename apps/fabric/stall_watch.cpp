#include "apps/fabric/stall_watch.hpp"

#include <utility>

#include <fmt/core.h>

#include "common/config/value.hpp"

namespace spindrift::apps {
namespace {

Duration stall_threshold(const FabricPlan& plan) {
    constexpr std::int64_t round_trips = 50;
    const Scenario& scenario = plan.scenario();
    Duration threshold = plan.longest_round_trip() * round_trips;
    // A READ waits for a tenant's limit at the responder, and that is no stall.
    const auto allow_for = [&](std::optional<Rate> limit) {
        threshold = std::max(threshold, limit ? limit->time_for(std::uint64_t{plan.mtu()} * 16) : Duration{});
    };
    std::ranges::for_each(scenario.rnic.tenants, allow_for, &rnic::TenantSettings::rate_limit);
    for (const workload::PlannedChange& planned : scenario.changes) {
        allow_for(planned.change.rate_limit);
    }
    // Nor is an lcore that has lost its CPU.
    return std::max(threshold, plan.clock() == Clock::live ? milliseconds(250) : Duration{});
}

}  // namespace

StallWatch::StallWatch(const FabricPlan& plan) : plan_(plan), threshold_(stall_threshold(plan)) {}

void StallWatch::sample(Fabric& fabric) {
    next_sample_ = fabric.now() + std::max(threshold_ / 16, (fabric.now() - Time{}) / 512);
    const rnic::Counters counters = fabric.rnic_counters();
    // An empty message shows in its ACK, and a device's deliveries only in its answers.
    const std::uint64_t delivered = counters.received_bytes + counters.acks_sent +
                                    (plan_.scenario().attachments.empty() ? 0 : counters.rx_packets);
    if (std::exchange(delivered_, delivered) != delivered || !fabric.has_work_in_flight()) {
        stalled_since_ = Time::never();
        counted_ = {};
    } else {
        stalled_since_ = std::min(stalled_since_, fabric.now());
        if (const Duration length = fabric.now() - stalled_since_; length >= threshold_) {
            stalls_.count += counted_ == Duration{} ? 1 : 0;
            stalls_.total += length - std::exchange(counted_, length);
            if (length > stalls_.longest) {
                stalls_.longest = length;
                stalls_.longest_at = stalled_since_;
            }
        }
    }
    // It takes a look at every port, and matters only once a QP has had to resend.
    if (std::exchange(timeouts_, counters.timeouts) != counters.timeouts) {
        look_for_starvation(fabric);
    }
}

void StallWatch::look_for_starvation(Fabric& fabric) {
    const auto earlier = std::exchange(waiting_, {});
    const Time now = fabric.now();
    fabric.probe_priorities([&](NodeId node, PortId port, const PriorityProbe& probe) {
        for (PrioritySet rest = probe.waiting; rest != 0; rest &= rest - 1) {
            const auto priority = static_cast<Priority>(std::countr_zero(rest));
            const auto found = earlier.find({node, port, priority});
            const bool has_waited =
                found != earlier.end() && found->second.port.turns[priority] == probe.turns[priority];
            const Probe& first = waiting_[{node, port, priority}] =
                has_waited ? found->second : Probe{now, probe};
            std::array<std::uint64_t, priority_count> turns{};
            std::ranges::transform(probe.turns, first.port.turns, turns.begin(), std::minus{});
            const auto busiest = static_cast<Priority>(std::ranges::max_element(turns) - turns.begin());
            const Duration length = now - first.time;
            if (turns[busiest] > 0 && length >= plan_.scenario().rnic.ack_timeout &&
                length > starvations_[priority].length) {
                starvations_[priority] = {length, {node, port}, busiest};
            }
        }
    });
}

std::string StallWatch::name_of(Priority priority) const {
    std::string names;
    for (const TrafficClass& each : plan_.scenario().classes) {
        if (each.priority == priority) {
            names += fmt::format("{}{}", names.empty() ? "" : " or ", config::quote(each.name));
        }
    }
    return names.empty() ? fmt::format("priority {}", priority)
                         : fmt::format("class {} (priority {})", names, priority);
}

std::string StallWatch::describe(Priority priority) const {
    const auto& [length, end, by] = starvations_[priority];
    return fmt::format(
        "{} starved {} at port {}:{} for at least {:.3f} ms; {}.priority_weights would share the port",
        name_of(by), name_of(priority), plan_.topology().nodes[end.node].name,
        plan_.port_name(end.node, end.port), length.seconds() * 1e3,
        plan_.topology().is_host(end.node) ? "rnic" : "switch");
}

void StallWatch::explain(workload::Result& result) const {
    const Scenario& scenario = plan_.scenario();
    if (result.errors.empty()) {
        return;
    }
    const WorkloadKeys& workload = *std::ranges::find(scenario.workloads, result.name, &WorkloadKeys::name);
    const auto own =
        std::ranges::find(scenario.classes, workload.traffic_class.value_or(""), &TrafficClass::name);
    const std::uint8_t dscp = own != scenario.classes.end() ? own->dscp : default_roce_dscp;
    const std::string_view guess = rnic::likely_cause(rnic::Status::retry_exceeded);
    for (const std::uint8_t each : {dscp, scenario.rnic.ack_dscp.value_or(dscp)}) {
        const Priority priority = PriorityMap{scenario.classes}.of(each, true);
        for (std::string& error : result.errors) {
            if (error.ends_with(guess) && starvations_[priority].length > Duration{}) {
                error.replace(error.size() - guess.size(), guess.size(), describe(priority));
            }
        }
    }
}

void StallWatch::report(Summary& summary) const {
    summary.stalls = stalls_;
    for (Priority priority = 0; priority < priority_count; ++priority) {
        if (starvations_[priority].length > Duration{}) {
            summary.starvations.push_back(describe(priority));
        }
    }
    for (WorkloadReport& workload : summary.workloads) {
        explain(workload.totals);
    }
}

}  // namespace spindrift::apps
