// What the control plane operates: the nodes of one live process, be that a daemon or a scenario.
#pragma once

#include "apps/host/host.hpp"
#include "apps/keys/operating_keys.hpp"
#include "apps/workload/keys.hpp"
#include "common/driver/dpdk/settings.hpp"
#include "common/driver/driver.hpp"
#include "switch/api/shard.hpp"

namespace spindrift::apps {

/// Its engines and ports are used only through the driver's `call`.
struct LiveNode {
    struct Port {
        std::string name;
        CableEnd end;
        std::string link_name;
        /// The keys that put a fault or a capture on it, as the inside of an inline table.
        std::string place;
    };

    struct Shard {
        NodeId node = 0;
        switching::Shard* engine = nullptr;
    };

    struct Host {
        NodeId node = 0;
        workload::Host* engine = nullptr;
        std::size_t port = 0;
    };

    std::string name;
    std::vector<Port> ports;
    /// Empty for an RNIC.
    std::vector<Shard> shards;
    /// Empty for a switch. Each port's first lane comes before its others.
    std::vector<Host> hosts;
};

class Plant {
public:
    /// A config that has been checked, and has changed nothing yet.
    struct Draft {
        std::string effective_config;
        OperatingKeys operating;
        /// Takes on its live keys. If it throws, nothing has changed.
        std::function<void()> apply;
    };

    virtual ~Plant() = default;

    virtual Driver& driver() = 0;
    virtual std::vector<LiveNode> nodes() = 0;
    /// Of the switch with this index in `nodes`, without the subnets of its own addresses.
    virtual std::vector<switching::Route> routes(std::size_t node) = 0;

    /// Throws `config::Error`.
    virtual Draft draft(config::Document& document) = 0;
};

/// Writes what the live driver has to say to the log.
void log_driver(dpdk::Severity severity, const std::string& text);

/// The part of a config that RNICs can take on while they run.
struct Policy {
    std::vector<rnic::TenantSettings> tenants;
    std::vector<WorkloadKeys> workloads;
};

/// Leaves alone what the two agree on, since a `[change.NAME]` may have changed that. A tenant
/// that has gone may still have QPs, so it stays, with the default values.
void change_policy(workload::Host& host, Time now, const Policy& from, const Policy& to);

}  // namespace spindrift::apps
