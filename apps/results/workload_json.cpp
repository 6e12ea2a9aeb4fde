#include "apps/results/workload_json.hpp"

#include <nlohmann/json.hpp>

namespace spindrift::apps {
namespace {

using Json = nlohmann::ordered_json;

template <typename T>
Json or_null(const std::optional<T>& value) {
    return value ? Json(*value) : Json();
}

Json spread_json(const std::optional<Spread>& spread) {
    Json json;
    for (const auto& [name, figure] : {std::pair{"mean", &Spread::mean},
                                       {"p50", &Spread::p50},
                                       {"p95", &Spread::p95},
                                       {"p99", &Spread::p99},
                                       {"p999", &Spread::p999},
                                       {"max", &Spread::max}}) {
        json[name] = spread ? Json(*spread.*figure) : Json();
    }
    return json;
}

Json bands_json(const std::vector<SizeBand>& bands) {
    Json json = Json::array();
    for (const SizeBand& band : bands) {
        json.push_back({{"up_to_bytes", band.up_to_bytes},
                        {"messages", band.messages},
                        {"mean", band.mean},
                        {"p99", band.p99}});
    }
    return json;
}

}  // namespace

Json workload_json(const WorkloadReport& workload) {
    const workload::Result& totals = workload.totals;
    const auto completion = totals.completion_time();
    const bool has_slowdown = workload.has_ideal_times();
    Json json{{"kind", workload.kind},
              {"messages", totals.messages},
              {"completed", totals.completed},
              {"failed", totals.failed},
              {"late", totals.late},
              {"bytes", totals.bytes},
              {"nvlink_bytes", totals.nvlink_bytes},
              {"corrupt_bytes", or_null(totals.corrupt_bytes)},
              {"completion_us", completion ? Json(completion->microseconds()) : Json()},
              {"timed_out_us", totals.timed_out.microseconds()},
              {"goodput_gbps", or_null(totals.goodput_gbps())},
              {"messages_per_s", or_null(totals.messages_per_second())},
              {"fct_us", spread_json(workload.fct_us)},
              {"slowdown", has_slowdown ? spread_json(workload.slowdown) : Json()},
              {"slowdown_by_size", has_slowdown ? bands_json(workload.slowdown_by_size) : Json()},
              {"partial", totals.is_partial},
              {"fallback", or_null(totals.fallback)},
              {"errors", totals.errors}};
    for (const auto& [name, values, is_list] : workload.figures) {
        json[std::string{name}] = values.empty() ? Json() : (is_list ? Json(values) : Json(values.front()));
    }
    return json;
}

}  // namespace spindrift::apps
