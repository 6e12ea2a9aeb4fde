#include "apps/daemon/rnic_shards.hpp"

#include "apps/workload/kind.hpp"

namespace spindrift::apps {
namespace {

void share_out(const RnicSettings& settings, std::size_t port, std::span<RnicShard> lanes) {
    std::size_t next_lane = 0;
    for (const workload::Settings& workload : settings.ports[port].workloads) {
        const auto& all = settings.whole.workloads;
        RnicShard::Origin origin{static_cast<std::size_t>(
            std::ranges::find(all, workload.name, &workload::Settings::name) - all.begin())};
        // Services, with the datagrams that they use, are on the first lane.
        const bool needs_service = workload::kinds()[workload.kind].make_service != nullptr;
        for (const workload::Part& part : workload.part->split(lanes.size())) {
            RnicShard& shard = lanes[needs_service ? 0 : next_lane++ % lanes.size()];
            shard.settings.workloads.emplace_back(workload).part = part;
            shard.origins.push_back(origin);
            origin.first_qp += part->profile().lasting_qps;
        }
    }
}

}  // namespace

std::vector<RnicShard> plan_shards(const RnicSettings& settings,
                                   std::span<const dpdk::DeviceSettings> devices) {
    std::vector<RnicShard> shards;
    for (std::size_t port = 0; port < devices.size(); ++port) {
        const std::size_t lanes = devices[port].lcores.size();
        for (std::size_t lane = 0; lane < lanes; ++lane) {
            shards.push_back(
                {static_cast<NodeId>(shards.size()), port, static_cast<LaneId>(lane), settings.ports[port]});
            shards.back().settings.workloads.clear();
        }
        share_out(settings, port, std::span{shards}.last(lanes));
    }
    for (RnicShard& shard : shards) {
        shard.settings.has_busy_sibling = !settings.whole.workloads.empty();
        shard.settings.rnic.serve_memory.count /= shards.size();
    }
    return shards;
}

}  // namespace spindrift::apps
