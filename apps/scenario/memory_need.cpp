#include "apps/scenario/memory_need.hpp"

#include <ranges>

#include <fmt/core.h>

#include "common/os/memory_limit.hpp"

namespace spindrift::apps {
namespace {

constexpr double bytes_per_host = 12'000;
constexpr double bytes_per_port = 2'500;
constexpr double bytes_per_message = 100;
/// With both of its QPs.
constexpr double bytes_per_connection = 3'400;

}  // namespace

void check_memory(const FabricPlan& plan, std::optional<Duration> duration) {
    // Flows of several packets that are due together take turns, so they are all in progress at once.
    std::map<Duration, double> due_together{{Duration{}, 0}};
    double lasting = 0;
    double messages = 0;
    for (const WorkloadPlan::Host& host : plan.workloads().hosts) {
        for (const workload::Settings& settings : host.settings) {
            lasting += settings.part->profile().lasting_qps;
            settings.part->list_loads([&](const workload::Load& load) {
                const Duration due = settings.start + load.due;
                messages += load.holds_qp ? static_cast<double>(load.count) : 1;
                if (load.holds_qp.value_or(load.count == 1 && load.size > plan.scenario().rnic.path_mtu) &&
                    due <= duration.value_or(due)) {
                    ++due_together[due];
                }
            });
        }
    }
    const Topology& topology = plan.topology();
    const double at_once = std::max(lasting, std::ranges::max(due_together | std::views::values));
    const double need =
        topology.host_count() * bytes_per_host +
        static_cast<double>(2 * topology.links.size() - topology.host_count()) * bytes_per_port +
        messages * bytes_per_message + at_once * bytes_per_connection;
    if (const os::MemoryLimit limit = os::memory_limit(); need > static_cast<double>(limit.bytes)) {
        throw config::Error{
            fmt::format("this run needs at least {:.2f} GB of memory, for {} hosts, {:.0f} messages and "
                        "{:.0f} connections at once; {} is {:.2f} GB",
                        need / 1e9, topology.host_count(), messages, at_once, limit.source,
                        static_cast<double>(limit.bytes) / 1e9)};
    }
}

}  // namespace spindrift::apps
