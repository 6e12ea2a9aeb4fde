#include "apps/workload/plan.hpp"

#include "apps/workload/kind.hpp"

namespace spindrift::apps {

WorkloadPlan plan_workloads(std::span<const WorkloadKeys> workloads, std::span<const WorkloadHost> hosts,
                            std::span<const TrafficClass> classes, std::uint64_t seed,
                            config::Document& document, const GroupSpace& groups,
                            const WorkloadFabric& fabric) {
    workload::ScenarioSite site{{workloads, classes, groups, seed, document}, hosts, fabric};
    return site.plan_all([&] {
        if (hosts.size() < 2 || std::ranges::all_of(hosts, &WorkloadHost::is_attached)) {
            site.refuse("kind", "a workload needs two hosts, and one that is not attached");
        }
        workload::kinds()[site.workload().kind].in_scenario.plan(site.workload().own, site);
    });
}

WorkloadPlan plan_workloads(std::span<const WorkloadKeys> workloads, const rnic::PortSettings& port,
                            std::span<const TrafficClass> classes, std::uint64_t seed,
                            config::Document& document, const GroupSpace& groups) {
    workload::DaemonSite site{{workloads, classes, groups, seed, document}, port};
    return site.plan_all(
        [&] { workload::kinds()[site.workload().kind].in_daemon.plan(site.workload().own, site); });
}

}  // namespace spindrift::apps
