#include "apps/compare/page.hpp"

#include <algorithm>
#include <map>

#include <nlohmann/json.hpp>

#include "apps/cli/options.hpp"
#include "apps/report/page.hpp"

namespace spindrift::apps::report {
namespace {

using batch::Result;

constexpr std::size_t max_workloads = 64;
// Both count a combination once for each workload.
constexpr std::size_t max_rows = 2048;
constexpr std::size_t max_curves = 256;
constexpr std::size_t max_combinations_with_curves = 64;

constexpr auto shown_measures = std::to_array<std::string_view>(
    {"completion_us", "goodput_gbps", "fct_p99_us", "slowdown_mean", "slowdown_p99",
     "run_retransmitted_packets", "run_pause_frames", "run_dropped_packets"});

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

Json only(const Json& object, std::initializer_list<const char*> keys) {
    Json kept = Json::object();
    for (const char* key : keys) {
        kept[key] = object.at(key);
    }
    return kept;
}

/// Null if the run's report is gone or damaged, which costs the comparison nothing but these curves.
Json curves_data(const std::filesystem::path& folder) {
    try {
        const Json run = data_in(folder / "report.html");
        Json curves = only(run, {"times_us", "gbps"});
        curves["hops"] = curves["workloads"] = Json::array();
        for (const Json& hop : run.at("hops")) {
            curves["hops"].push_back(only(hop, {"queue_bytes", "paused"}));
        }
        for (const Json& workload : run.at("workloads")) {
            curves["workloads"].push_back(only(workload, {"name", "fct_percentiles", "slowdown_by_size"}));
        }
        return curves;
    } catch (const Json::exception&) {
        return {};
    }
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

    Json combinations = Json::array();
    for (std::size_t index = 0; index < shown; ++index) {
        const std::span own = results.subspan(index * seeds, seeds);
        // The first seed that succeeded, or else the first that came nearest.
        const auto best = std::ranges::min_element(own, {}, &Result::status);
        const batch::Run& run = runs[index * seeds + (best - own.begin())];
        const bool has_curves =
            best->status == Result::Status::ok && std::ranges::binary_search(with_curves, index);
        combinations.push_back(
            {{"values", compare::values_of(options, index * seeds)},
             {"statuses", tally(own)},
             {"slowness", batch::slowness_of(own)},
             {"seed", std::to_string(run.seed)},
             {"folder",
              best->status <= Result::Status::partial ? Json(run.folder.filename().string()) : Json()},
             {"workloads", workloads_data(own)},
             {"curves", has_curves ? curves_data(run.folder) : Json()}});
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
