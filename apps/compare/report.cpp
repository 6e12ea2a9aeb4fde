#include "apps/compare/report.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include <fmt/format.h>

#include "apps/cli/table.hpp"
#include "common/config/text.hpp"

namespace spindrift::apps::compare {
namespace {

using namespace batch;

std::string csv_line(Row fields) {
    std::ranges::transform(fields, fields.begin(), csv_text);
    return fmt::format("{}\n", fmt::join(fields, ","));
}

/// As in "1.657 (1.602-1.713)", to four digits.
std::string mean_and_range(const std::optional<OverSeeds>& figures) {
    if (!figures) {
        return "-";
    }
    const auto [count, mean, low, high] = *figures;
    const int decimals = mean > 0 ? std::clamp(3 - static_cast<int>(std::floor(std::log10(mean))), 0, 9) : 0;
    const auto show = [&](double value) { return fmt::format("{:.{}f}", value, decimals); };
    return count == 1 ? show(mean) : fmt::format("{} ({}-{})", show(mean), show(low), show(high));
}

/// As in "2 ok, 1 failed".
std::string tally(std::span<const Result> seeds) {
    std::map<Result::Status, std::size_t> counts;
    for (const Result& result : seeds) {
        ++counts[result.status];
    }
    std::string text;
    for (const auto& [status, count] : counts) {
        text += fmt::format("{}{} {}", text.empty() ? "" : ", ", count, to_string(status));
    }
    return text;
}

void add_combination(const Row& values, std::span<const Result> seeds, bool has_warnings,
                     std::vector<Row>& rows) {
    const std::vector<WorkloadResult>& workloads = workloads_of(seeds);
    for (std::size_t workload = 0; workload < std::max<std::size_t>(workloads.size(), 1); ++workload) {
        Row& row = rows.emplace_back(values);
        row.push_back(workloads.empty() ? "-" : workloads[workload].name);
        row.push_back(tally(seeds));
        for (std::size_t measure = 0; measure < measures.size(); ++measure) {
            if (!measures[measure].heading.empty()) {
                row.push_back(mean_and_range(over_seeds(seeds, workload, measure)));
            }
        }
        if (has_warnings) {
            row.push_back(slowness_of(seeds));
        }
    }
}

}  // namespace

std::string to_csv(const Options& options, std::span<const Run> runs, std::span<const Result> results) {
    Row header;
    for (const Axis& axis : options.axes) {
        header.push_back(axis.key);
    }
    header.insert(header.end(), {"seed", "workload", "status"});
    for (const Measure& measure : measures) {
        header.emplace_back(measure.column);
    }
    const auto folder_column =
        static_cast<std::ptrdiff_t>(header.size() - measures.size() + measures_before_folder);
    header.emplace(header.begin() + folder_column, "folder");

    std::string text = csv_line(header);
    const std::vector<WorkloadResult> blank(1);
    for (std::size_t i = 0; i < runs.size(); ++i) {
        for (const WorkloadResult& workload : results[i].workloads.empty() ? blank : results[i].workloads) {
            Row row = values_of(options, i);
            row.insert(row.end(), {std::to_string(runs[i].seed), workload.name,
                                   std::string{to_string(results[i].status)}});
            for (const std::optional<double>& value : workload.values) {
                row.push_back(value ? fmt::format("{}", *value) : "");
            }
            row.insert(row.begin() + folder_column, runs[i].folder.filename());
            text += csv_line(std::move(row));
        }
    }
    return text;
}

std::string to_table(const Options& options, std::span<const Run> runs, std::span<const Result> results) {
    std::vector<Row> rows(1);
    for (const Axis& axis : options.axes) {
        rows.front().push_back(axis.label);
    }
    rows.front().insert(rows.front().end(), {"workload", "runs"});
    for (const Measure& measure : measures) {
        if (!measure.heading.empty()) {
            rows.front().emplace_back(measure.heading);
        }
    }
    const bool has_warnings = !slowness_of(results).empty();
    if (has_warnings) {
        rows.front().emplace_back("warnings");
    }
    const std::size_t seeds = options.runs_per_combination();
    for (std::size_t first = 0; first < runs.size(); first += seeds) {
        add_combination(values_of(options, first), results.subspan(first, seeds), has_warnings, rows);
    }
    for (Row& row : rows) {
        std::ranges::transform(row, row.begin(), config::printable);
    }
    return format_table(rows);
}

}  // namespace spindrift::apps::compare
