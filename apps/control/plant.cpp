#include "apps/control/plant.hpp"

#include "apps/cli/log.hpp"
#include "rnic_emu/device/device.hpp"

namespace spindrift::apps {

void log_driver(dpdk::Severity severity, const std::string& text) {
    (severity == dpdk::Severity::warning ? log::warning : log::info)(text);
}

void change_policy(workload::Host& host, Time now, const Policy& from, const Policy& to) {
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
