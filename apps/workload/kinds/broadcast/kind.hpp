// `kind = "broadcast"`: its keys.
#pragma once

#include "apps/workload/kind.hpp"
#include "apps/workload/kinds/broadcast/settings.hpp"

namespace spindrift::apps::workload {

/// All but who takes part.
struct BroadcastKeys {
    BroadcastSettings settings;
    std::optional<std::string> multicast;

    void describe(config::Section& section);
};

struct BroadcastKind : BroadcastKeys {
    static constexpr std::string_view name = "broadcast";

    struct InDaemon : BroadcastKeys {
        std::vector<wire::IpAddress> to;

        void describe(config::Section& section);
        void plan(DaemonSite& site) const;
    };

    std::uint32_t from = 0;
    std::vector<std::uint32_t> to;
    std::optional<std::uint32_t> members;

    void describe(config::Section& section);
    void plan(ScenarioSite& site) const;
    static std::unique_ptr<Service> make_service(const Service::Setup& setup);
};

}  // namespace spindrift::apps::workload
