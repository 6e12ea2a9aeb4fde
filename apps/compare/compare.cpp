#include "apps/compare/compare.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "apps/cli/command.hpp"
#include "apps/cli/log.hpp"
#include "apps/compare/jobs.hpp"
#include "apps/compare/page.hpp"
#include "apps/compare/report.hpp"
#include "apps/output/output_upkeep.hpp"

namespace spindrift::apps::compare {
namespace {

constexpr const char* log_name = "run.log";

class Comparison {
public:
    explicit Comparison(const Options& options) : options_(options), runs_(plan_runs(options)) {
        for (std::size_t i = 0; i < runs_.size(); ++i) {
            if (!results_.emplace_back(read_result(options_, runs_[i])).is_finished()) {
                unfinished_.push_back(i);
            }
        }
        log::info(fmt::format("{} of {} runs are already finished in {}", runs_.size() - unfinished_.size(),
                              runs_.size(), options_.out.string()));
    }

    OutputFolder::Claims claims() const {
        std::set<std::filesystem::path> inputs{options_.scenario};
        for (const Run& run : runs_) {
            inputs.insert(run.inputs.begin(), run.inputs.end());
        }
        return {.results = {"compare.csv", "report.html"}, .inputs = {inputs.begin(), inputs.end()}};
    }

    bool print_commands() const {
        std::string lines;
        for (const std::size_t i : unfinished_) {
            lines += shell_command_of(options_, runs_[i]) + '\n';
        }
        return print(lines);
    }

    void run_unfinished() {
        std::size_t ended = 0;
        const bool is_interrupted = run_jobs(
            unfinished_.size(), options_.jobs, [&](std::size_t job) { return prepare(unfinished_[job]); },
            [&](std::size_t job, const Ending& ending) {
                record(unfinished_[job], ending, ++ended);
                return true;
            });
        if (is_interrupted) {
            log::warning("interrupted; the same command goes on from here");
        }
    }

    /// Says whether every run succeeded.
    bool report(OutputFolder& folder) const {
        // The table comes first, so that a full disk does not lose the result altogether.
        const bool is_printed = print(to_table(options_, runs_, results_));
        if (!first_cause_.empty()) {
            log::error(first_cause_);
        }
        folder.write({{{"compare.csv", to_csv(options_, runs_, results_)},
                       {"report.html", report::compare_page(options_, runs_, results_)}}});
        log::info(fmt::format("results are in {} and report.html", (folder.path() / "compare.csv").string()));
        const auto is_bad = [](const Result& result) { return result.status != Result::Status::ok; };
        const auto first = std::ranges::find_if(results_, is_bad);
        if (first != results_.end()) {
            log::error(fmt::format(
                "{} of {} runs did not succeed, and are left out of the means; the first is {} ({})",
                std::ranges::count_if(results_, is_bad), runs_.size(),
                (options_.out / runs_[first - results_.begin()].folder).string(), to_string(first->status)));
        }
        return is_printed && first == results_.end();
    }

private:
    std::filesystem::path folder_of(std::size_t run) const { return options_.out / runs_[run].folder; }
    std::filesystem::path log_of(std::size_t run) const { return folder_of(run) / log_name; }

    Job prepare(std::size_t run) const {
        OutputFolder::Claims log{.results = {log_name}, .inputs = runs_[run].inputs};
        log.inputs.push_back(options_.scenario);
        make_way(folder_of(run), log);
        // This refuses a log that is an input, and gives the folder its list.
        const OutputFolder claimed{folder_of(run), {.streams = {log_of(run)}, .inputs = log.inputs}};
        return {command_of(options_, runs_[run]), log_of(run)};
    }

    void record(std::size_t run, const Ending& ending, std::size_t ended) {
        seal_stream(folder_of(run), log_name, ending.errors);
        Result& result = results_[run] = read_result(options_, runs_[run]);
        // A run that ends without results leaves the earlier ones.
        if (!ending.is_success() && !result.is_finished()) {
            result = {Result::Status::crashed};
            first_cause_ = first_cause_.empty() ? ending.cause() : first_cause_;
        }
        const bool is_told = !result.is_finished() && !ending.cause().empty();
        const std::string cause = is_told ? ending.cause() : "see " + log_of(run).string();
        const std::string details =
            ending.is_success() ? "" : fmt::format(" ({}); {}", to_string(ending), cause);
        log::info(fmt::format("[{}/{}] {}: {}{}", ended, unfinished_.size(), runs_[run].folder,
                              to_string(result.status), details));
    }

    const Options& options_;
    std::vector<Run> runs_;
    std::vector<Result> results_;
    std::vector<std::size_t> unfinished_;
    /// Why a run crashed, if one has said.
    std::string first_cause_;
};

bool perform(const Options& options) {
    if (options.action == Options::Action::help) {
        return print(help());
    }
    Comparison comparison{options};
    if (options.action == Options::Action::print_commands) {
        return comparison.print_commands();
    }
    OutputFolder folder{options.out, comparison.claims()};
    if (options.action == Options::Action::run) {
        comparison.run_unfinished();
    }
    return comparison.report(folder);
}

}  // namespace
}  // namespace spindrift::apps::compare

namespace spindrift::apps {

int compare_main(std::span<const std::string> arguments) {
    ignore_write_signals();
    return run_command("spindrift compare",
                       [&] { return status_of(compare::perform(compare::parse_options(arguments))); });
}

}  // namespace spindrift::apps
