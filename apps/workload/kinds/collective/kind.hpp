// The collectives: three that go round a ring, and Alltoall.
#pragma once

#include "apps/workload/kind.hpp"

namespace spindrift::apps::workload {

struct CollectiveKeys {
    Bytes size = kibibytes(64);
    std::uint32_t groups = 1;
    bool qp_per_step = false;

    void describe(config::Section& section);
    void plan_rings(ScenarioSite& site, std::uint32_t laps) const;
};

struct AllreduceKind : CollectiveKeys {
    static constexpr std::string_view name = "allreduce";

    void plan(ScenarioSite& site) const { plan_rings(site, 2); }
};

struct AllgatherKind : CollectiveKeys {
    static constexpr std::string_view name = "allgather";

    void plan(ScenarioSite& site) const { plan_rings(site, 1); }
};

struct ReduceScatterKind : CollectiveKeys {
    static constexpr std::string_view name = "reduce-scatter";

    void plan(ScenarioSite& site) const { plan_rings(site, 1); }
};

struct AlltoallKind : CollectiveKeys {
    static constexpr std::string_view name = "alltoall";

    void plan(ScenarioSite& site) const;
};

}  // namespace spindrift::apps::workload
