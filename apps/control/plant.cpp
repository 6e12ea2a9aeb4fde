#include "apps/control/plant.hpp"

#include "rnic_emu/device.hpp"

namespace spindrift::apps {

void change_policy(rnic::Host& host, Time now, const Policy& from, const Policy& to) {
    host.device().set_time(now);
    for (const rnic::TenantSettings& tenant : to.tenants) {
        const auto old = std::ranges::find(from.tenants, tenant.name, &rnic::TenantSettings::name);
        if (old == from.tenants.end() || old->weight != tenant.weight ||
            old->rate_limit != tenant.rate_limit) {
            host.device().set_tenant(tenant);
        }
    }
    for (const rnic::TenantSettings& tenant : from.tenants) {
        if (std::ranges::count(to.tenants, tenant.name, &rnic::TenantSettings::name) == 0) {
            host.device().set_tenant({tenant.name});
        }
    }
    for (const WorkloadKeys& workload : to.workloads) {
        const WorkloadKeys& old = *std::ranges::find(from.workloads, workload.name, &WorkloadKeys::name);
        if (old.weight != workload.weight || old.is_latency_sensitive != workload.is_latency_sensitive) {
            // A host that has no part in the workload refuses this, and has nothing to change.
            host.change_policy(now, {.workload = workload.name,
                                     .weight = workload.weight,
                                     .is_latency_sensitive = workload.is_latency_sensitive});
        }
    }
}

}  // namespace spindrift::apps
