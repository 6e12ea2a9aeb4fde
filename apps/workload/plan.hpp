// Workloads shared out among their hosts, and their results merged again.
#pragma once

#include "apps/traffic/launcher.hpp"
#include "apps/workload/keys.hpp"
#include "apps/workload/part.hpp"
#include "common/config/document.hpp"

namespace spindrift::apps {

struct WorkloadHost {
    wire::IpAddress address{};
    Rate rate;
    /// A real device, which can only be a destination.
    bool is_attached = false;
    /// What users call it, ascending. By default its index.
    std::optional<std::uint32_t> number;
    bool has_virtual_clock = false;
};

struct WorkloadFabric {
    workload::NvLinkSettings nvlink;
    /// The longest of one packet on the idle fabric. It takes time to find.
    std::function<Duration()> round_trip = [] { return microseconds(10); };
};

struct WorkloadPlan {
    struct Host {
        wire::IpAddress address{};
        std::uint32_t number = 0;
        /// For its `HostSettings`. Empty for a host that starts no traffic.
        std::vector<workload::Settings> settings;
        /// For each of those, which of the scenario's workloads it is a part of.
        std::vector<std::uint32_t> workloads;
    };

    std::vector<Host> hosts;
    /// For each workload, of its part with the most QPs.
    std::vector<workload::Profile> profiles;
    std::vector<std::filesystem::path> input_files;
    workload::NvLinkSettings nvlink;
    std::vector<std::shared_ptr<const workload::ProgramJob>> programs;
    /// By workload: what adds its kind's own figures to its finished report.
    std::map<std::uint32_t, std::function<void(WorkloadReport&)>> conclusions;
};

/// The multicast groups that workloads can send to.
struct GroupSpace {
    std::span<const MulticastGroup> declared;
    /// Where groups are registered. With none, in `default_group_prefix`.
    std::span<const wire::IpPrefix> prefixes;
    /// The switches' own addresses.
    std::vector<wire::IpAddress> gateways;
};

// These check the workloads and read their files. They throw `config::Error`.

WorkloadPlan plan_workloads(std::span<const WorkloadKeys> workloads, std::span<const WorkloadHost> hosts,
                            std::span<const TrafficClass> classes, std::uint64_t seed,
                            config::Document& document, const GroupSpace& groups = {},
                            const WorkloadFabric& fabric = {});
/// For a daemon, which is the plan's one host.
WorkloadPlan plan_workloads(std::span<const WorkloadKeys> workloads, const rnic::PortSettings& port,
                            std::span<const TrafficClass> classes, std::uint64_t seed,
                            config::Document& document, const GroupSpace& groups);

/// The FCT of a message that `source` posts on the idle fabric; zero if there is no path. One way, it ends
/// when the last bit is at the destination.
using IdealTimeOf =
    std::function<Duration(std::uint32_t source, std::uint32_t destination, std::uint64_t bytes,
                           rnic::Operation operation, bool has_immediate, bool is_one_way)>;

/// A report for each workload, for `Summary::workloads`. `results` has an element for each host, which may
/// be null if it has no workload.
std::vector<WorkloadReport> merge_results(std::span<const WorkloadKeys> workloads, const WorkloadPlan& plan,
                                          std::span<const workload::HostResults* const> results,
                                          const IdealTimeOf& ideal);

}  // namespace spindrift::apps
