// `kind = "poisson"`: flows that arrive at random, with sizes from a CDF.
#pragma once

#include "apps/workload/kind.hpp"

namespace spindrift::apps::workload {

struct PoissonKeys {
    std::filesystem::path cdf;
    std::optional<std::string> cdf_format;
    double host_load = 0;
    Duration warmup;
    Duration duration;

    void describe(config::Section& section);
};

struct PoissonKind : PoissonKeys {
    static constexpr std::string_view name = "poisson";

    struct InDaemon : PoissonKeys {
        std::vector<wire::IpAddress> to;

        void describe(config::Section& section);
        void plan(DaemonSite& site) const;
    };

    void plan(ScenarioSite& site) const;
};

}  // namespace spindrift::apps::workload
