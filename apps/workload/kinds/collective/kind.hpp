// The collectives, each as a workload of its own.
#pragma once

#include "apps/graph/collectives.hpp"
#include "apps/workload/kind.hpp"

namespace spindrift::apps::workload {

struct CollectiveKeys {
    Bytes size = kibibytes(64);
    /// Unless they are listed.
    std::uint32_t group_count = 1;
    std::vector<std::vector<std::uint32_t>> groups;
    std::uint32_t count = 1;
    graph::Tuning tuning;

    void describe(config::Section& section);
    void plan_as(graph::Collective collective, std::string_view name, ScenarioSite& site) const;
};

struct AllreduceKind : CollectiveKeys {
    static constexpr std::string_view name = "allreduce";

    void plan(ScenarioSite& site) const { plan_as(graph::Collective::allreduce, name, site); }
};

struct AllgatherKind : CollectiveKeys {
    static constexpr std::string_view name = "allgather";

    void plan(ScenarioSite& site) const { plan_as(graph::Collective::allgather, name, site); }
};

struct ReduceScatterKind : CollectiveKeys {
    static constexpr std::string_view name = "reduce-scatter";

    void plan(ScenarioSite& site) const { plan_as(graph::Collective::reduce_scatter, name, site); }
};

struct AlltoallKind : CollectiveKeys {
    static constexpr std::string_view name = "alltoall";

    void plan(ScenarioSite& site) const { plan_as(graph::Collective::alltoall, name, site); }
};

}  // namespace spindrift::apps::workload
