// A scenario's `[workload.NAME]` tables: shared out among the hosts, and their results merged again.
#pragma once

#include <functional>

#include "apps/daemon/workload_keys.hpp"
#include "apps/daemon/workload_report.hpp"
#include "common/config/document.hpp"
#include "rnic_emu/host.hpp"

namespace spindrift::apps {

struct StreamKeys {
    static constexpr std::string_view kind = "stream";

    std::uint32_t from = 0;
    std::uint32_t to = 0;
    rnic::workload::StreamSettings messages;
};

struct IncastKeys {
    static constexpr std::string_view kind = "incast";

    std::vector<std::uint32_t> from;
    std::uint32_t to = 0;
    Bytes size = kibibytes(64);
};

struct PermutationKeys {
    static constexpr std::string_view kind = "permutation";

    Bytes size = kibibytes(64);
};

struct CollectiveKeys {
    Bytes size = kibibytes(64);
    std::uint32_t groups = 1;
};

struct AllreduceKeys : CollectiveKeys {
    static constexpr std::string_view kind = "allreduce";
};
struct AllgatherKeys : CollectiveKeys {
    static constexpr std::string_view kind = "allgather";
};
struct ReduceScatterKeys : CollectiveKeys {
    static constexpr std::string_view kind = "reduce-scatter";
};
struct AlltoallKeys : CollectiveKeys {
    static constexpr std::string_view kind = "alltoall";
};

struct HostBroadcastKeys : BroadcastKeys {
    std::uint32_t from = 0;
    std::vector<std::uint32_t> to;
    std::optional<std::uint32_t> members;
};

/// Read with `root.tables("workload", list, help, max_workloads)`.
struct ScenarioWorkload : WorkloadKeys {
    std::variant<StreamKeys, FlowFileKeys, PoissonKeys, IncastKeys, PermutationKeys, AllreduceKeys,
                 AllgatherKeys, ReduceScatterKeys, AlltoallKeys, HostBroadcastKeys>
        kind;
};

void describe(config::Section& section, ScenarioWorkload& workload);

/// The flow and CDF files that they read.
std::vector<std::filesystem::path> input_files(std::span<const ScenarioWorkload> workloads);

struct WorkloadHost {
    wire::IpAddress address{};
    Rate rate;
    /// A real device, which can only be a destination.
    bool is_attached = false;
    /// What users call it, ascending. By default its index.
    std::optional<std::uint32_t> number;
    bool has_virtual_clock = false;
};

struct WorkloadPlan {
    struct Host {
        wire::IpAddress address{};
        std::uint32_t number = 0;
        /// For its `HostSettings`. Empty for a host that starts no traffic.
        std::vector<rnic::workload::Settings> settings;
        /// For each of those, which of the scenario's workloads it is a part of.
        std::vector<std::uint32_t> workloads;
    };

    std::vector<Host> hosts;
};

/// What broadcasts can send to.
struct GroupSpace {
    std::span<const MulticastGroup> declared;
    /// Where groups are registered. With none, in `default_group_prefix`.
    std::span<const wire::IpPrefix> prefixes;
    /// The switches' own addresses.
    std::vector<wire::IpAddress> gateways;
};

/// Checks the workloads, reads their files and shares them out. Throws `config::Error`.
WorkloadPlan plan_workloads(std::span<const ScenarioWorkload> workloads, std::span<const WorkloadHost> hosts,
                            std::span<const TrafficClass> classes, std::uint64_t seed,
                            config::Document& document, const GroupSpace& groups = {});

/// Gives an address of its own to each broadcast that registers a group. Throws `config::Error`.
void assign_group_addresses(WorkloadPlan& plan, const GroupSpace& groups, config::Document& document);

/// Adds a host's progress to `totals`, which has an element for each of the scenario's workloads. Call it on
/// the host's thread. It takes time in proportion to the host's open flows.
void add_progress(const WorkloadPlan::Host& planned, const rnic::Host& host,
                  std::span<rnic::workload::Progress> totals);

/// The FCT of a message that `source` posts on the idle fabric; zero if there is no path. One way, it ends
/// when the last bit is at the destination.
using IdealTimeOf =
    std::function<Duration(std::uint32_t source, std::uint32_t destination, std::uint64_t bytes,
                           rnic::Operation operation, bool has_immediate, bool is_one_way)>;

/// A report for each workload, for `Summary::workloads`. `snapshots` has an element for each host, which may
/// be null if it has no workload.
std::vector<WorkloadReport> merge_results(std::span<const ScenarioWorkload> workloads,
                                          const WorkloadPlan& plan,
                                          std::span<const rnic::HostSnapshot* const> snapshots,
                                          const IdealTimeOf& ideal);

}  // namespace spindrift::apps
