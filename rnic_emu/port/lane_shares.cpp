#include "rnic_emu/port/lane_shares.hpp"

#include <algorithm>
#include <cmath>

namespace spindrift::rnic {
namespace {

/// A lane's weight for one QP, or for the whole of a tenant of weight 1.
constexpr double unit_weight = 1024;

/// A tenant that its rate limit holds below its share counts for only what it can use.
std::vector<double> usable_weights(std::span<const TenantSettings> tenants, const Siblings::Demand& demand,
                                   std::optional<Rate> line_rate) {
    std::vector<double> weights(tenants.size());
    std::vector<std::size_t> limited;
    double free_weight = 0;
    for (std::size_t id = 0; id < tenants.size(); ++id) {
        free_weight += weights[id] = demand[id] > 0 ? static_cast<double>(tenants[id].weight) : 0;
        if (demand[id] > 0 && tenants[id].rate_limit && line_rate) {
            limited.push_back(id);
        }
    }
    const auto limit = [&](std::size_t id) { return tenants[id].rate_limit->gbps(); };
    std::ranges::sort(limited, {}, [&](std::size_t id) { return limit(id) / weights[id]; });
    double free_rate = line_rate.value_or(Rate{}).gbps();
    auto held = limited.begin();
    for (; held != limited.end() && limit(*held) * free_weight < free_rate * weights[*held]; ++held) {
        free_rate -= limit(*held);
        free_weight -= weights[*held];
    }
    for (auto id = limited.begin(); id != held && free_weight > 0; ++id) {
        weights[*id] = limit(*id) / free_rate * free_weight;
    }
    return weights;
}

}  // namespace

LaneShares::LaneShares(const Settings& settings, const Environment& environment)
    : siblings_(*environment.siblings),
      lane_(environment.lane),
      is_weighted_(settings.is_weighted()),
      own_(settings.tenants) {}

bool LaneShares::weigh(Time now, const QpTable& qps, const Tenants& policy, std::optional<Rate> line_rate) {
    // The walk below then takes about a hundredth of the lcore.
    next_due_ = now + milliseconds(1) + microseconds(qps.used_end());
    const std::span<const TenantSettings> tenants = policy.all();
    Siblings::Demand own(tenants.size());
    std::vector<bool> is_waiting(tenants.size());
    qps.for_each([&](const QueuePair& qp) {
        // One that waits for an ACK counts too, or a tenant's parts would change with each message.
        const auto id = static_cast<std::size_t>(qp.share.tenant);
        if (!is_weighted_) {
            own[0] += qp.is_scheduled ? 1 : 0;
        } else if (qp.is_scheduled || !qp.send_queue.empty()) {
            own[id] += qp.share.weight;
            is_waiting[id] = is_waiting[id] || qp.is_scheduled;
        }
    });
    const auto set_weight = [&](double units) {
        weight_ = static_cast<std::uint32_t>(std::max((units > 0 ? units : 1) * unit_weight, 1.0));
    };
    if (!is_weighted_) {
        set_weight(static_cast<double>(own[0]));
        return false;
    }

    const Siblings::Demand total = siblings_.tell_demand(lane_, own);
    const std::vector<double> usable = usable_weights(tenants, total, line_rate);
    std::vector<double> parts(tenants.size());
    double lane_weight = 0;
    double heaviest = 0;
    for (std::size_t id = 0; id < tenants.size(); ++id) {
        // A tenant that is idle here is ready for one QP.
        const std::uint64_t extra = own[id] == 0 ? 1 : 0;
        parts[id] = static_cast<double>(own[id] + extra) / static_cast<double>(total[id] + extra);
        lane_weight += is_waiting[id] ? usable[id] * parts[id] : 0;
        heaviest = std::max(heaviest, static_cast<double>(tenants[id].weight) * parts[id]);
    }
    set_weight(lane_weight);

    bool has_changed = false;
    for (std::size_t id = 0; id < tenants.size(); ++id) {
        const double weight = static_cast<double>(tenants[id].weight) * parts[id] / heaviest * max_weight;
        TenantSettings part{tenants[id].name, std::max(std::lround(weight), 1L)};
        if (const std::optional<Rate> limit = tenants[id].rate_limit) {
            part.rate_limit = std::max(
                Rate{static_cast<std::uint64_t>(static_cast<double>(limit->bits_per_second) * parts[id])},
                min_rate_limit);
        }
        if (id >= own_.all().size() || own_.all()[id].weight != part.weight ||
            own_.all()[id].rate_limit != part.rate_limit) {
            own_.set(part);
            has_changed = true;
        }
    }
    return has_changed;
}

}  // namespace spindrift::rnic
