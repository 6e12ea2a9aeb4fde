// The config file of spindrift-rnic.
#pragma once

#include "apps/host/host.hpp"
#include "apps/keys/node_config.hpp"
#include "apps/workload/plan.hpp"
#include "switch/config/group_config.hpp"

namespace spindrift::apps {

/// The keys beside those of a `NodeConfig`.
struct RnicConfig {
    struct Port {
        std::string name;
        rnic::PortSettings settings;
        std::optional<wire::MacAddress> mac;
        std::optional<std::string> tap;
    };

    struct Neighbour : rnic::StaticNeighbour {
        std::string name;
    };

    rnic::Settings rnic;
    std::vector<Port> ports;
    std::vector<Neighbour> neighbours;
    std::vector<DaemonWorkload> workloads;
    std::vector<switching::GroupConfig> groups;
    std::vector<workload::PlannedChange> changes;
    /// Filled in by `resolve`, but for its hosts.
    WorkloadPlan plan;

    std::vector<WorkloadKeys> workload_keys() const { return {workloads.begin(), workloads.end()}; }
};

void describe(config::Section& root, RnicConfig& config);

struct RnicSettings {
    /// With all workloads, and the addresses of all ports. It is for reports.
    workload::HostSettings whole;
    /// What `make_host` accepts.
    std::vector<workload::HostSettings> ports;
};

/// It fills in the defaults that follow from other keys, and throws
/// `config::Error` at the key that is at fault.
RnicSettings resolve(RnicConfig& config, NodeConfig& node, config::Document& document);

/// What is wrong, if the port's MTU is too small for a workload's packets.
std::optional<std::string> path_mtu_problem(const workload::HostSettings& settings);

}  // namespace spindrift::apps
