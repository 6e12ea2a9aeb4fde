// A run's results, and their form in summary.json.
#pragma once

#include <optional>

#include "apps/cli/options.hpp"
#include "apps/host/host.hpp"
#include "apps/results/tenant_report.hpp"
#include "common/driver/counters.hpp"
#include "switch/api/counters.hpp"

namespace spindrift::apps {

struct PortResult {
    std::string name;
    std::uint32_t mtu = 0;
    DeviceCounters device;
    std::optional<NicReading> nic;
    /// Of an RNIC that runs live, or as a daemon.
    std::optional<switching::PortCounters> traffic;

    void count(const rnic::Counters& shard);
};

/// A switch or an RNIC.
struct NodeResult {
    std::string name;
    std::vector<PortResult> ports;
    std::optional<switching::Snapshot> switch_snapshot;
    std::optional<workload::HostSnapshot> rnic_snapshot;
    std::uint64_t mbufs_leaked = 0;
    /// The frames that a switch dropped for a link that a fault had cut.
    std::uint64_t outage_drops = 0;

    /// For a node whose links go down by faults: its `link_down` drops become `outage_drops`.
    void blame_faults_for_link_drops();

    /// Those of its engine and of all schemes, whether it uses them or not.
    Counts counters() const;
    Counts drops() const;
    std::uint64_t fault_drops() const;
    bool ok() const { return mbufs_leaked == 0 && (!rnic_snapshot || rnic_snapshot->ok()); }
};

/// The times that a fabric had work in flight, and delivered nothing for many round trips.
struct Stalls {
    std::uint64_t count = 0;
    Duration total;
    Duration longest;
    Time longest_at;
};

/// Whether the nodes' counters go into tables, since they would make summary.json tens of megabytes long.
constexpr bool has_node_tables(Clock clock, std::size_t nodes) {
    return clock != Clock::live && nodes > 512;
}

struct Summary {
    Clock clock = Clock::live;
    std::uint64_t seed = 0;
    Duration elapsed;
    std::vector<NodeResult> nodes;
    std::vector<WorkloadReport> workloads;
    std::vector<TenantReport> tenants;
    // These two only in a scenario.
    Stalls stalls;
    std::vector<std::string> starvations;

    /// Whether timeouts took most of the run, of a workload's time, or of the sum of its FCTs.
    bool is_mostly_timeouts() const;
    /// A sentence for each thing that makes the run's times say little about its mechanisms.
    std::vector<std::string> warnings() const;

    bool ok() const { return std::ranges::all_of(nodes, &NodeResult::ok); }
    bool is_partial() const {
        return std::ranges::any_of(workloads,
                                   [](const WorkloadReport& each) { return each.totals.is_partial; });
    }
};

/// For the terminal.
std::string warning_lines(const Summary& summary);

std::string to_json(const Summary& summary);

}  // namespace spindrift::apps
