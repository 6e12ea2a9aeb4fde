// `kind = "flows"`: the flows of a file.
#pragma once

#include "apps/workload/kind.hpp"

namespace spindrift::apps::workload {

struct FlowFileKeys {
    std::filesystem::path file;
    std::optional<std::string> format;

    void describe(config::Section& section);
};

struct FlowsKind : FlowFileKeys {
    static constexpr std::string_view name = "flows";

    struct InDaemon : FlowFileKeys {
        std::vector<wire::IpAddress> hosts;

        void describe(config::Section& section);
        void plan(DaemonSite& site) const;
    };

    void plan(ScenarioSite& site) const;
};

}  // namespace spindrift::apps::workload
