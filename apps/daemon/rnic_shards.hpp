// An RNIC daemon's engines: a host for each lane of each port, with its part of the workloads.
#pragma once

#include "apps/daemon/rnic_config.hpp"
#include "apps/host/verbs_access.hpp"
#include "common/driver/driver.hpp"
#include "rnic_emu/api/siblings.hpp"

namespace spindrift::apps {

struct RnicShard {
    /// Where one of its workloads is in the RNIC's.
    struct Origin {
        std::size_t workload = 0;
        std::size_t first_qp = 0;
    };

    NodeId node = 0;
    std::size_t port = 0;
    LaneId lane = 0;
    workload::HostSettings settings;
    std::vector<Origin> origins;
    std::unique_ptr<workload::Host> host;
    std::unique_ptr<VerbsAccess> verbs;
};

/// In the order of their nodes, and without engines yet. The parts of the workloads go round the lanes of
/// their port.
std::vector<RnicShard> plan_shards(const RnicSettings& settings,
                                   std::span<const dpdk::DeviceSettings> devices);

}  // namespace spindrift::apps
