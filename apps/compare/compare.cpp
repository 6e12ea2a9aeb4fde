#include "apps/compare/compare.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "apps/cli/command.hpp"
#include "apps/cli/log.hpp"
#include "apps/compare/page.hpp"
#include "apps/compare/report.hpp"
#include "apps/output/output_folder.hpp"

namespace spindrift::apps::compare {
namespace {

/// As after an upgrade. This build could not make their table again.
bool has_only_stale_runs(std::span<const batch::Result> results) {
    using enum batch::Result::Status;
    const auto count = [&](auto status) {
        return std::ranges::count(results, status, &batch::Result::status);
    };
    return count(stale) > 0 && count(stale) + count(missing) == std::ssize(results);
}

bool perform(const Options& options) {
    if (options.action == Options::Action::help) {
        return print(help());
    }
    batch::Batch batch{variants_of(options), options.out, options.jobs};
    if (options.action == Options::Action::print_commands) {
        return print(batch.shell_commands());
    }
    OutputFolder folder{options.out, {.results = {"compare.csv", "report.html"}, .inputs = batch.inputs()}};
    if (options.action == Options::Action::run) {
        batch.run_unfinished();
    } else if (std::filesystem::exists(folder.path() / "compare.csv") &&
               has_only_stale_runs(batch.results())) {
        throw std::runtime_error{fmt::format(
            "the runs in {} are stale: they are of another config, input file or build. So its "
            "compare.csv and report.html stay as they are; to repeat the runs, leave out --collect",
            folder.path().string())};
    }
    // The table comes first, so that a full disk does not lose the result altogether.
    const bool is_printed = print(to_table(options, batch.runs(), batch.results()));
    const bool has_succeeded = batch.has_succeeded();
    folder.write({{{"compare.csv", to_csv(options, batch.runs(), batch.results())},
                   {"report.html", report::compare_page(options, batch.runs(), batch.results())}}});
    log::info(fmt::format("results are in {} and report.html", (folder.path() / "compare.csv").string()));
    return is_printed && has_succeeded;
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
