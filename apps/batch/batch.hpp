// Runs variants of scenarios as processes, each in a folder of its own, and skips those that are finished.
#pragma once

#include "apps/batch/jobs.hpp"
#include "apps/batch/result.hpp"

namespace spindrift::apps::batch {

class Batch {
public:
    /// All folders are in `out`. Throws as `plan_runs` does.
    Batch(std::span<const Variant> variants, std::filesystem::path out, std::size_t jobs);

    const std::vector<Run>& runs() const { return runs_; }
    /// One for each run.
    const std::vector<Result>& results() const { return results_; }
    std::vector<std::filesystem::path> inputs() const;

    /// A line for each unfinished run.
    std::string shell_commands() const;
    void run_unfinished();

    /// If not, it logs why.
    bool has_succeeded() const;

private:
    Job prepare(std::size_t run) const;
    void record(std::size_t run, const Ending& ending, std::size_t ended);

    std::filesystem::path out_;
    std::size_t jobs_;
    std::vector<Run> runs_;
    std::vector<Result> results_;
    std::vector<std::size_t> unfinished_;
    /// Why a run crashed, if one has said.
    std::string first_cause_;
};

}  // namespace spindrift::apps::batch
