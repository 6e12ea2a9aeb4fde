// Keeps the port's shares when its QPs are on several lanes. This is our own design: each lane's scheduler
// sees its part of every tenant, and the driver shares the link among the lanes by the sums of those parts.
#pragma once

#include "rnic_emu/api/siblings.hpp"
#include "rnic_emu/config/settings.hpp"
#include "rnic_emu/config/tenants.hpp"
#include "rnic_emu/qp/qp_table.hpp"

namespace spindrift::rnic {

class LaneShares {
public:
    LaneShares(const Settings& settings, const Environment& environment);

    /// For the scheduler.
    const Tenants& tenants() const { return own_; }
    std::uint32_t weight() const { return weight_; }

    bool is_due(Time now) const { return next_due_ <= now; }
    /// Looks at which QPs wait to send. True if `tenants` have changed.
    bool weigh(Time now, const QpTable& qps, const Tenants& policy, std::optional<Rate> line_rate);

private:
    Siblings& siblings_;
    LaneId lane_;
    /// Otherwise all QPs are alike.
    bool is_weighted_;
    Tenants own_;
    std::uint32_t weight_ = 1;
    Time next_due_;
};

}  // namespace spindrift::rnic
