// `kind = "program"`: unmodified verbs programs on the scenario's hosts.
#pragma once

#include "apps/workload/kind.hpp"

namespace spindrift::apps::workload {

struct ProgramKind {
    static constexpr std::string_view name = "program";

    std::vector<std::string> command;
    std::vector<std::uint32_t> hosts;
    bool mpi = false;
    std::vector<std::string> mpirun{"mpirun"};
    std::vector<std::string> env;
    std::optional<std::filesystem::path> folder;
    bool background = false;
    bool needs_traffic = true;
    double cpu_scale = 0;

    void describe(config::Section& section);
    void plan(ScenarioSite& site) const;
};

}  // namespace spindrift::apps::workload
