#include "apps/batch/result.hpp"

#include <algorithm>
#include <fstream>
#include <numeric>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

namespace spindrift::apps::batch {
namespace {

using Json = nlohmann::ordered_json;

/// Not an object if the file is absent or damaged. `nodes` is most of a summary, and is not needed.
Json read_json(const std::filesystem::path& file) {
    std::error_code absent;
    if (!std::filesystem::is_regular_file(file, absent)) {
        return {};
    }
    const auto is_kept = [](int depth, Json::parse_event_t event, const Json& parsed) {
        return depth != 1 || event != Json::parse_event_t::key || parsed != "nodes";
    };
    return Json::parse(std::ifstream{file}, is_kept, false);
}

std::optional<double> number_at(const Json& json, std::string_view path) {
    const Json::json_pointer pointer{std::string{path}};
    if (!json.contains(pointer)) {
        return std::nullopt;
    }
    std::optional<double> sum;
    // A scalar is a range of one.
    for (const Json& part : json.at(pointer)) {
        if (part.is_number()) {
            sum = sum.value_or(0) + part.get<double>();
        }
    }
    return sum;
}

}  // namespace

std::string_view to_string(Result::Status status) {
    constexpr std::array<std::string_view, 6> names{"ok", "failed", "partial", "crashed", "stale", "missing"};
    return names[static_cast<std::size_t>(status)];
}

std::string slowness_of(std::span<const Result> results) {
    std::vector<std::string> parts;
    for (const auto& [flag, name] :
         {std::pair{&Result::has_stalled, "stalled"}, {&Result::is_mostly_timeouts, "mostly timeouts"}}) {
        if (const auto count = std::ranges::count(results, true, flag); count > 0) {
            parts.push_back(fmt::format("{} {}", count, name));
        }
    }
    return fmt::format("{}", fmt::join(parts, ", "));
}

Json read_summary(const Run& run) {
    return read_json(run.folder / "summary.json");
}

Result read_result(const Run& run) {
    Json timing = read_json(run.folder / "timing.json");
    if (!timing.is_object()) {
        return {Result::Status::missing};
    }
    if (timing["fingerprint"] != run.fingerprint) {
        return {Result::Status::stale};
    }
    Json summary = read_summary(run);
    if (!summary.is_object() || !summary["workloads"].is_object()) {
        return {Result::Status::missing};
    }
    const auto is_true = [&](const char* name) { return summary[name] == Json(true); };
    Result result{is_true("ok") ? Result::Status::ok : Result::Status::failed};
    if (is_true("partial")) {
        result.status = Result::Status::partial;
    }
    const bool is_failed = result.status == Result::Status::failed;
    result.has_stalled = !is_failed && number_at(summary, "/stalls") > 0;
    result.is_mostly_timeouts = !is_failed && is_true("mostly_timeouts");
    for (const auto& entry : summary["workloads"].items()) {
        WorkloadResult& workload = result.workloads.emplace_back(WorkloadResult{entry.key()});
        for (std::size_t i = 0; i < measures.size(); ++i) {
            const std::optional<double> own = number_at(entry.value(), measures[i].pointer);
            workload.values[i] = own ? own : number_at(summary, measures[i].pointer);
        }
    }
    return result;
}

const std::vector<WorkloadResult>& workloads_of(std::span<const Result> seeds) {
    const auto workload_count = [](const Result& result) { return result.workloads.size(); };
    return std::ranges::max_element(seeds, {}, workload_count)->workloads;
}

std::optional<OverSeeds> over_seeds(std::span<const Result> seeds, std::size_t workload,
                                    std::size_t measure) {
    std::vector<double> values;
    for (const Result& result : seeds) {
        if (result.status == Result::Status::ok && workload < result.workloads.size() &&
            result.workloads[workload].values[measure]) {
            values.push_back(*result.workloads[workload].values[measure]);
        }
    }
    return over_seeds(values);
}

std::optional<OverSeeds> over_seeds(std::span<const double> values) {
    if (values.empty()) {
        return std::nullopt;
    }
    const double sum = std::accumulate(values.begin(), values.end(), 0.0);
    const auto [low, high] = std::ranges::minmax(values);
    return OverSeeds{values.size(), sum / static_cast<double>(values.size()), low, high};
}

}  // namespace spindrift::apps::batch
