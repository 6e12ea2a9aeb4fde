// The shell scripts that start a job's programs, each with its RNIC's variables and its log.
#pragma once

#include <span>

#include "apps/traffic/launcher.hpp"

namespace spindrift::apps {

/// Writes them into `scratch`, and gives those to start: one for each copy, or that of `mpirun`. `own` has
/// the further variables of each copy.
std::vector<std::filesystem::path> write_scripts(const workload::ProgramJob& job,
                                                 std::span<const std::vector<std::string>> own,
                                                 const std::filesystem::path& scratch,
                                                 const std::filesystem::path& logs);

struct FailedRank {
    std::size_t rank = 0;
    /// As a shell gives it.
    int status = 0;
};

/// Of an MPI job. Empty if mpirun has killed them all.
std::optional<FailedRank> first_failed_rank(const workload::ProgramJob& job,
                                            const std::filesystem::path& scratch);

}  // namespace spindrift::apps
