// `kind = "trace"`: other tools' descriptions of a program.
#pragma once

#include "apps/graph/collectives.hpp"
#include "apps/graph/job.hpp"
#include "apps/workload/kind.hpp"

namespace spindrift::apps::workload {

struct TraceKind {
    static constexpr std::string_view name = "trace";

    std::string format;
    std::filesystem::path file;
    std::optional<std::filesystem::path> groups_file;
    std::string time_unit = "us";
    std::uint32_t iterations = 1;
    graph::Tuning tuning;
    graph::Placement placement;

    void describe(config::Section& section);
    void plan(ScenarioSite& site) const;
};

}  // namespace spindrift::apps::workload
