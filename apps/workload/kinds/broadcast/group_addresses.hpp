// Keeps the groups of a config's broadcasts apart.
#pragma once

#include "apps/workload/kinds/broadcast/settings.hpp"
#include "apps/workload/site.hpp"

namespace spindrift::apps::workload {

class GroupAddresses final : public Site::Joint {
public:
    /// In a scenario a group gets its address here. A daemon's draws one when it starts.
    void add(const Site& site, std::uint32_t root, BroadcastSettings settings, bool is_in_scenario) {
        roots_.emplace(std::pair{root, site.index()}, std::move(settings));
        assigns_ = is_in_scenario;
    }

    void finish(Site& site) override;

private:
    /// By host and workload.
    std::map<std::pair<std::uint32_t, std::uint32_t>, BroadcastSettings> roots_;
    bool assigns_ = false;
};

}  // namespace spindrift::apps::workload
