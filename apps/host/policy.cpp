#include "apps/host/policy.hpp"

#include "rnic_emu/device/device.hpp"

namespace spindrift::apps::workload {
namespace {

Refusal change_tenant(Device& device, const std::string& name, const PolicyChange& change) {
    const auto id = device.tenants().find(name);
    if (!id) {
        return device.tenants().explain_unknown(name);
    }
    if (change.is_latency_sensitive) {
        return "a workload can be latency-sensitive, but not a tenant";
    }
    TenantSettings tenant = device.tenants()[*id];
    tenant.weight = change.weight.value_or(tenant.weight);
    if (change.rate_limit || change.lifts_rate_limit) {
        tenant.rate_limit = change.rate_limit;
    }
    return device.set_tenant(tenant);
}

Refusal change_workload(Device& device, std::span<Share* const> unborn, const std::string& name,
                        const PolicyChange& change) {
    if (change.rate_limit || change.lifts_rate_limit) {
        return "a tenant can have a rate limit, but not a workload";
    }
    if (const Refusal refusal = check_weight(change.weight.value_or(1))) {
        return "workload \"" + name + "\": " + *refusal;
    }
    const auto changed = [&](Share share) {
        share.weight = static_cast<std::int32_t>(change.weight.value_or(share.weight));
        share.is_latency_sensitive = change.is_latency_sensitive.value_or(share.is_latency_sensitive);
        return share;
    };
    const std::uint32_t label = name_code(name);
    bool is_known = false;
    for (Share* share : unborn) {
        if (share->label == label) {
            *share = changed(*share);
            is_known = true;
        }
    }
    for (const Qpn qpn : device.labelled_qps(label)) {
        device.set_share(qpn, changed(device.query_qp(qpn)->share));
        is_known = true;
    }
    return is_known ? std::nullopt : Refusal{"the RNIC neither runs nor serves a workload \"" + name + '"'};
}

}  // namespace

Refusal apply_policy(Device& device, std::span<Share* const> unborn, const PolicyChange& change) {
    if (change.tenant.has_value() == change.workload.has_value()) {
        return "a change names either a tenant or a workload";
    }
    return change.tenant ? change_tenant(device, *change.tenant, change)
                         : change_workload(device, unborn, *change.workload, change);
}

ChangePlan::ChangePlan(std::vector<PlannedChange> changes) : changes_(std::move(changes)) {
    std::ranges::stable_sort(changes_, {}, &PlannedChange::at);
}

}  // namespace spindrift::apps::workload
