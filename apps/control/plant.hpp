// What the control plane operates: the nodes of one live process, be that a daemon or a scenario.
#pragma once

#include "apps/control/keys.hpp"
#include "apps/daemon/workload_keys.hpp"
#include "common/dpdk/runtime.hpp"
#include "rnic_emu/host.hpp"
#include "switch/shard.hpp"

namespace spindrift::apps {

/// Its engines and ports are used only through their lcore's `call`.
struct LiveNode {
    struct Port {
        std::string name;
        dpdk::Runtime::Plug plug;
        std::string link_name;
        /// The keys that put a fault or a capture on it, as the inside of an inline table.
        std::string place;
    };

    struct Shard {
        std::size_t lcore = 0;
        switching::Shard* engine = nullptr;
    };

    std::string name;
    std::vector<Port> ports;
    /// Empty for an RNIC.
    std::vector<Shard> shards;
    /// Null for a switch. It is on its port's lcore.
    rnic::Host* host = nullptr;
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

    virtual dpdk::Runtime& runtime() = 0;
    virtual std::vector<LiveNode> nodes() = 0;
    /// Of the switch with this index in `nodes`, without the subnets of its own addresses.
    virtual std::vector<switching::Route> routes(std::size_t node) = 0;

    /// Throws `config::Error`.
    virtual Draft draft(config::Document& document) = 0;
};

/// The part of a config that RNICs can take on while they run.
struct Policy {
    std::vector<rnic::TenantSettings> tenants;
    std::vector<WorkloadKeys> workloads;
};

/// Leaves alone what the two agree on, since a `[change.NAME]` may have changed that. A tenant
/// that has gone may still have QPs, so it stays, with the default values.
void change_policy(rnic::Host& host, Time now, const Policy& from, const Policy& to);

}  // namespace spindrift::apps
