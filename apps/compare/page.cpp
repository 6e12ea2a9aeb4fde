#include "apps/compare/page.hpp"

#include <algorithm>
#include <map>

#include <nlohmann/json.hpp>

#include "apps/cli/options.hpp"
#include "apps/compare/curves.hpp"

namespace spindrift::apps::report {
namespace {

using batch::Result;

constexpr std::size_t max_workloads = 64;
// Both count a combination once for each workload.
constexpr std::size_t max_rows = 2048;
constexpr std::size_t max_curves = 256;
constexpr std::size_t max_combinations_with_curves = 64;
/// Of the slowdowns by size: for one curve, and for all.
constexpr std::size_t max_size_cells = 16'000;
constexpr std::size_t max_size_cells_in_all = 160'000;

constexpr auto shown_measures = std::to_array<std::string_view>(
    {"completion_us", "goodput_gbps", "fct_p99_us", "slowdown_mean", "slowdown_p99",
     "run_retransmitted_packets", "run_timeouts", "timed_out_us", "run_pause_frames", "run_dropped_packets"});

Json spread_data(const std::optional<batch::OverSeeds>& figures) {
    if (!figures) {
        return {};
    }
    // The page rounds them, and a figure that is rounded twice can be off in its last digit.
    return {figures->mean, figures->low, figures->high};
}

std::map<std::string_view, std::size_t> tally(std::span<const Result> results) {
    std::map<std::string_view, std::size_t> counts;
    for (const Result& result : results) {
        ++counts[to_string(result.status)];
    }
    return counts;
}

Json workloads_data(std::span<const Result> seeds) {
    const std::vector<batch::WorkloadResult>& workloads = batch::workloads_of(seeds);
    Json data = Json::array();
    for (std::size_t workload = 0; workload < std::min(workloads.size(), max_workloads); ++workload) {
        Json row{{"name", workloads[workload].name}};
        for (std::size_t measure = 0; measure < batch::measures.size(); ++measure) {
            if (const std::string_view column = batch::measures[measure].column;
                std::ranges::count(shown_measures, column) > 0) {
                row[std::string{column}] = spread_data(batch::over_seeds(seeds, workload, measure));
            }
        }
        data.push_back(std::move(row));
    }
    return data;
}

/// Each seed with its status. Its folder is the combination's `stem` and the seed.
Json seeds_data(std::span<const batch::Run> runs, std::span<const Result> results) {
    Json data = Json::array();
    for (std::size_t i = 0; i < runs.size(); ++i) {
        data.push_back(Json::array({std::to_string(runs[i].seed), to_string(results[i].status)}));
    }
    return data;
}

}  // namespace

std::string compare_page(const compare::Options& options, std::span<const batch::Run> runs,
                         std::span<const Result> results) {
    const std::size_t seeds = options.runs_per_combination();
    std::size_t workload_count = 0;
    for (const Result& result : results) {
        workload_count = std::max(workload_count, result.workloads.size());
    }
    const std::size_t rows_each = std::clamp<std::size_t>(workload_count, 1, max_workloads);
    const std::size_t shown = std::min(runs.size() / seeds, max_rows / rows_each);
    const std::vector<std::size_t> with_curves =
        spread_indexes(shown, std::min(max_curves / rows_each, max_combinations_with_curves));
    const std::size_t size_cells =
        std::min(max_size_cells, max_size_cells_in_all / (with_curves.size() * rows_each));

    Json combinations = Json::array();
    for (std::size_t index = 0; index < shown; ++index) {
        const std::span own = results.subspan(index * seeds, seeds);
        const std::span own_runs = runs.subspan(index * seeds, seeds);
        const std::string folder = own_runs.front().folder.filename();
        const bool has_curves = std::ranges::binary_search(with_curves, index);
        combinations.push_back({{"values", compare::values_of(options, index * seeds)},
                                {"statuses", tally(own)},
                                {"slowness", batch::slowness_of(own)},
                                {"stem", folder.substr(0, folder.rfind('=') + 1)},
                                {"seeds", seeds_data(own_runs, own)},
                                {"workloads", workloads_data(own)},
                                {"curves", has_curves ? curves_data(own_runs, own, size_cells) : Json()}});
    }
    Json axes = Json::array();
    for (const compare::Axis& axis : options.axes) {
        axes.push_back({{"key", axis.key}, {"label", axis.label}});
    }
    return page_around({{"page", "compare"},
                        {"version", version},
                        {"name", options.scenario.stem().string()},
                        {"overrides", options.overrides},
                        {"axes", axes},
                        {"seeds", seeds},
                        {"statuses", tally(results)},
                        {"combination_count", runs.size() / seeds},
                        {"workload_count", workload_count},
                        {"combinations", std::move(combinations)}});
}

}  // namespace spindrift::apps::report
