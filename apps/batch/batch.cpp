#include "apps/batch/batch.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "apps/cli/log.hpp"
#include "apps/cli/options.hpp"
#include "apps/output/output_upkeep.hpp"

namespace spindrift::apps::batch {

constexpr const char* log_name = "run.log";

Batch::Batch(std::span<const Variant> variants, std::filesystem::path out, std::size_t jobs)
    : out_(std::move(out)), jobs_(jobs), runs_(plan_runs(variants, jobs)) {
    for (std::size_t i = 0; i < runs_.size(); ++i) {
        if (!results_.emplace_back(read_result(runs_[i])).is_finished()) {
            unfinished_.push_back(i);
        }
    }
    log::info(fmt::format("{} of {} runs are already finished in {}", runs_.size() - unfinished_.size(),
                          runs_.size(), out_.string()));
}

std::vector<std::filesystem::path> Batch::inputs() const {
    std::set<std::filesystem::path> inputs;
    for (const Run& run : runs_) {
        inputs.insert(run.inputs.begin(), run.inputs.end());
    }
    return {inputs.begin(), inputs.end()};
}

std::string Batch::shell_commands() const {
    std::string lines;
    for (const std::size_t i : unfinished_) {
        lines += shell_command_of(runs_[i]) + " --most-threads 1\n";
    }
    return lines;
}

void Batch::run_unfinished() {
    std::size_t ended = 0;
    const bool is_interrupted = run_jobs(
        unfinished_.size(), jobs_, [&](std::size_t job) { return prepare(unfinished_[job]); },
        [&](std::size_t job, const Ending& ending) {
            record(unfinished_[job], ending, ++ended);
            return true;
        });
    if (is_interrupted) {
        log::warning("interrupted; the same command goes on from here");
    }
}

bool Batch::has_succeeded() const {
    if (!first_cause_.empty()) {
        log::error(first_cause_);
    }
    const auto is_bad = [](const Result& result) { return result.status != Result::Status::ok; };
    const auto first = std::ranges::find_if(results_, is_bad);
    if (first != results_.end()) {
        log::error(fmt::format("{} of {} runs did not succeed, and are left out; the first is {} ({})",
                               std::ranges::count_if(results_, is_bad), runs_.size(),
                               runs_[first - results_.begin()].folder.string(), to_string(first->status)));
    }
    return first == results_.end();
}

Job Batch::prepare(std::size_t run) const {
    const Run& own = runs_[run];
    make_way(own.folder, {.results = {log_name}, .inputs = own.inputs});
    // This refuses a log that is an input, and gives the folder its list.
    const OutputFolder claimed{own.folder, {.streams = {own.folder / log_name}, .inputs = own.inputs}};
    Job job{own.command, own.folder / log_name};
    // With fewer runs than CPUs, each may use its share of the rest.
    const std::size_t cpus = std::min(jobs_, usable_cpus()) / std::min(jobs_, unfinished_.size());
    job.command.insert(job.command.end(),
                       {"--most-threads", std::to_string(std::clamp<std::size_t>(cpus, 1, max_threads))});
    return job;
}

void Batch::record(std::size_t run, const Ending& ending, std::size_t ended) {
    const std::filesystem::path& folder = runs_[run].folder;
    seal_stream(folder, log_name, ending.errors);
    Result& result = results_[run] = read_result(runs_[run]);
    // A run that ends without results leaves the earlier ones.
    if (!ending.is_success() && !result.is_finished()) {
        result = {Result::Status::crashed};
        first_cause_ = first_cause_.empty() ? ending.cause() : first_cause_;
    }
    const bool is_told = !result.is_finished() && !ending.cause().empty();
    const std::string cause = is_told ? ending.cause() : "see " + (folder / log_name).string();
    const std::string details = ending.is_success() ? "" : fmt::format(" ({}); {}", to_string(ending), cause);
    log::info(fmt::format("[{}/{}] {}: {}{}", ended, unfinished_.size(),
                          folder.lexically_relative(out_).string(), to_string(result.status), details));
}

}  // namespace spindrift::apps::batch
