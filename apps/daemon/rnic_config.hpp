// The config file of spindrift-rnic.
#pragma once

#include "apps/daemon/node_config.hpp"
#include "apps/daemon/rnic_workloads.hpp"
#include "switch/group_config.hpp"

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
    std::vector<RnicWorkload> workloads;
    std::vector<switching::GroupConfig> groups;
    std::vector<rnic::PlannedChange> changes;

    std::vector<WorkloadKeys> workload_keys() const { return {workloads.begin(), workloads.end()}; }
};

void describe(config::Section& root, RnicConfig& config);

/// Settings that `make_host` accepts. It fills in the defaults that follow from other keys, and throws
/// `config::Error` at the key that is at fault.
rnic::HostSettings resolve(RnicConfig& config, const NodeConfig& node, config::Document& document);

/// What is wrong, if the port's MTU is too small for a workload's packets.
std::optional<std::string> path_mtu_problem(const rnic::HostSettings& settings);

}  // namespace spindrift::apps
