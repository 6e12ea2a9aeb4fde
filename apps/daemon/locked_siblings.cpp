#include "apps/daemon/locked_siblings.hpp"

#include <algorithm>

namespace spindrift::apps {

bool LockedSiblings::enter_service(std::uint64_t service, LaneId lane, bool is_shared) {
    const std::scoped_lock lock{mutex_};
    std::vector<LaneId>& listeners = services_[service].listeners;
    if (!is_shared && std::ranges::any_of(listeners, [&](LaneId other) { return other != lane; })) {
        return false;
    }
    listeners.push_back(lane);
    return true;
}

void LockedSiblings::leave_service(std::uint64_t service, LaneId lane) {
    const std::scoped_lock lock{mutex_};
    Service& entry = services_[service];
    if (const auto found = std::ranges::find(entry.listeners, lane); found != entry.listeners.end()) {
        entry.listeners.erase(found);
        entry.last_listener = lane;
    }
}

LaneId LockedSiblings::lane_for(std::uint64_t service, std::uint32_t request_id,
                                std::optional<LaneId> preferred) {
    const std::scoped_lock lock{mutex_};
    const auto found = services_.find(service);
    if (found == services_.end()) {
        return 0;
    }
    const auto& [listeners, last_listener] = found->second;
    if (preferred && std::ranges::count(listeners, *preferred) > 0) {
        return *preferred;
    }
    // A peer's ids count up, so its QPs go round the lanes.
    return listeners.empty() ? last_listener : listeners[request_id % listeners.size()];
}

LockedSiblings::Demand LockedSiblings::tell_demand(LaneId lane, const Demand& own) {
    const std::scoped_lock lock{mutex_};
    demands_[lane] = own;
    Demand total(own.size());
    for (const Demand& each : demands_) {
        for (std::size_t tenant = 0; tenant < std::min(each.size(), total.size()); ++tenant) {
            total[tenant] += each[tenant];
        }
    }
    return total;
}

}  // namespace spindrift::apps
