#include "apps/scenario/memory_need.hpp"

#include <fmt/core.h>

#include "common/os/memory_limit.hpp"

namespace spindrift::apps {
namespace {

constexpr double bytes_per_host = 12'000;
constexpr double bytes_per_port = 2'500;
constexpr double bytes_per_message = 100;
/// With both of its QPs.
constexpr double bytes_per_connection = 3'400;

/// Flows of several packets that are due together take turns, so they are all in progress at once.
double connections_at_once(const workload::Part& part, std::uint32_t path_mtu) {
    std::uint64_t most = part->profile().lasting_qps;
    std::uint64_t together = 0;
    Duration due;
    part->list_loads([&](const workload::Load& load) {
        together = (std::exchange(due, load.due) == load.due ? together : 0) + (load.size > path_mtu ? 1 : 0);
        most = std::max(most, together);
    });
    return static_cast<double>(most);
}

}  // namespace

void check_memory(const FabricPlan& plan) {
    std::vector<double> connections(plan.scenario().workloads.size() + 1);
    double messages = 0;
    for (const WorkloadPlan::Host& host : plan.workloads().hosts) {
        for (std::size_t index = 0; index < host.settings.size(); ++index) {
            const workload::Part& part = host.settings[index].part;
            connections[host.workloads[index]] += connections_at_once(part, plan.scenario().rnic.path_mtu);
            part->list_loads([&](const workload::Load& load) {
                messages += part->profile().lasting_qps > 0 ? 0 : static_cast<double>(load.count);
            });
        }
    }
    const Topology& topology = plan.topology();
    const double at_once = std::ranges::max(connections);
    const double need =
        topology.host_count() * bytes_per_host +
        static_cast<double>(2 * topology.links.size() - topology.host_count()) * bytes_per_port +
        messages * bytes_per_message + at_once * bytes_per_connection;
    if (const os::MemoryLimit limit = os::memory_limit(); need > static_cast<double>(limit.bytes)) {
        throw config::Error{
            fmt::format("this run needs at least {:.2f} GB of memory, for {} hosts, {:.0f} messages and "
                        "{:.0f} connections at "
                        "once; {} is {:.2f} GB",
                        need / 1e9, topology.host_count(), messages, at_once, limit.source,
                        static_cast<double>(limit.bytes) / 1e9)};
    }
}

}  // namespace spindrift::apps
