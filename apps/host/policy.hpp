// Changes to the weights and limits of a running host, by name.
#pragma once

#include <span>
#include <vector>

#include "apps/traffic/rnic.hpp"

namespace spindrift::apps::workload {

/// It names a tenant or a workload. What it leaves out stays.
struct PolicyChange {
    std::optional<std::string> tenant;
    /// Each QP of this workload, those that the host serves for a peer included.
    std::optional<std::string> workload;

    std::optional<std::int64_t> weight;
    // For a tenant:
    std::optional<Rate> rate_limit;
    bool lifts_rate_limit = false;
    // For a workload:
    std::optional<bool> is_latency_sensitive;
};

/// `unborn` are the shares that workloads will give their future QPs.
Refusal apply_policy(Device& device, std::span<Share* const> unborn, const PolicyChange& change);

struct PlannedChange {
    std::string name;
    Duration at;
    PolicyChange change;
};

/// Changes with the same time keep their order.
class ChangePlan {
public:
    explicit ChangePlan(std::vector<PlannedChange> changes);

    Time next_due() const { return next_ < changes_.size() ? Time{} + changes_[next_].at : Time::never(); }
    const PolicyChange& take() { return changes_[next_++].change; }

private:
    std::vector<PlannedChange> changes_;
    std::size_t next_ = 0;
};

}  // namespace spindrift::apps::workload
