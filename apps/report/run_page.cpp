#include "apps/report/run_page.hpp"

#include <numeric>

#include <nlohmann/json.hpp>

#include "apps/fabric/fabric_plant.hpp"
#include "apps/report/distribution.hpp"
#include "apps/report/fabric_data.hpp"
#include "apps/report/flow_data.hpp"
#include "apps/report/port_data.hpp"
#include "apps/report/rank_data.hpp"
#include "apps/report/size_groups.hpp"
#include "apps/report/timeline.hpp"

namespace spindrift::apps::report {
namespace {

constexpr std::size_t max_intervals = 200;
/// A scheduler serves tenants in turns, which short intervals would show in place of their shares.
constexpr std::size_t max_tenant_intervals = 40;
/// Of workloads, and of tenants.
constexpr std::size_t max_listed = 64;
/// Of all workloads' slowdowns by size.
constexpr std::size_t max_size_cells = 16'000;

Json or_null(std::optional<double> value) {
    return value ? Json(rounded(*value)) : Json();
}

/// The `max_listed` indexes below `count` that rank highest, in their own order.
template <typename Rank>
std::vector<std::size_t> foremost(std::size_t count, Rank rank) {
    std::vector<std::size_t> indexes(count);
    std::iota(indexes.begin(), indexes.end(), 0);
    std::ranges::stable_sort(indexes, std::greater{}, rank);
    indexes.resize(std::min(count, max_listed));
    std::ranges::sort(indexes);
    return indexes;
}

/// Calls `visit` with a row, an FCT, and how many messages had it.
template <typename Visit>
void visit_completions(const WorkloadReport& workload, Visit visit) {
    const Histogram& ticks = workload.totals.completion_times;
    if (ticks.count() == 0) {
        for (const MessageRow& row : workload.rows) {
            if (row.message.is_completed()) {
                visit(row, row.message.completion_time, 1);
            }
        }
        return;
    }
    // A stream has rows for its first messages only, but they all have one size and one ideal time.
    std::uint64_t visited = 0;
    for (std::uint64_t per_mille = 0; per_mille <= 1000; ++per_mille) {
        const std::uint64_t fct =
            per_mille == 0 ? ticks.min() : ticks.percentile(static_cast<double>(per_mille) / 1000);
        const std::uint64_t rank = nearest_rank(ticks.count(), per_mille);
        visit(workload.rows.front(), Duration{static_cast<std::int64_t>(fct)},
              rank - std::exchange(visited, rank));
    }
}

Json workload_data(const WorkloadReport& workload, std::size_t most_size_cells) {
    const workload::Result& totals = workload.totals;
    const auto figure = [](const std::optional<Spread>& spread, double Spread::* which) {
        return spread ? Json(rounded(*spread.*which)) : Json();
    };
    Distribution fct_us;
    SizeGroups sizes;
    visit_completions(workload, [&](const MessageRow& row, Duration fct, std::uint64_t times) {
        fct_us.add(fct.microseconds(), times);
        if (row.ideal > Duration{}) {
            sizes.add(row.message.bytes, fct.seconds() / row.ideal.seconds(), times);
        }
    });
    const std::optional<Duration> completion = totals.completion_time();
    return {{"name", totals.name},
            {"kind", workload.kind},
            {"verdict", verdict(totals)},
            {"errors", totals.errors},
            {"remark", workload.remark},
            {"ranks", rank_data(workload)},
            {"messages", totals.messages},
            {"completed", totals.completed},
            {"completion_us", completion ? Json(rounded(completion->microseconds())) : Json()},
            {"goodput_gbps", or_null(totals.goodput_gbps())},
            {"fct_p50_us", figure(workload.fct_us, &Spread::p50)},
            {"fct_p99_us", figure(workload.fct_us, &Spread::p99)},
            {"slowdown_mean", figure(workload.slowdown, &Spread::mean)},
            {"slowdown_p99", figure(workload.slowdown, &Spread::p99)},
            {"fct_percentiles", fct_us.percentiles()},
            {"sizes", sizes.data(most_size_cells)}};
}

Json workloads_data(const Summary& summary, const Timeline<Series::Sample>& timeline) {
    const auto rank = [&](std::size_t index) {
        const workload::Result& totals = summary.workloads[index].totals;
        return std::pair{!totals.ok(), totals.bytes};
    };
    Json workloads = Json::array();
    const std::vector<std::size_t> listed = foremost(summary.workloads.size(), rank);
    for (const std::size_t index : listed) {
        Json workload = workload_data(summary.workloads[index], max_size_cells / listed.size());
        workload["gbps"] =
            timeline.gbps([&](const Series::Sample& sample) { return sample.acknowledged_bytes[index]; });
        workloads.push_back(std::move(workload));
    }
    return workloads;
}

Json tenants_data(const Summary& summary, const ShareSeries& shares) {
    const Timeline timeline{shares.samples(), max_tenant_intervals};
    const std::vector<rnic::TenantSettings>& sampled = shares.tenancy().tenants;
    const auto rank = [&](std::size_t index) { return summary.tenants[index].measured_bytes; };
    Json listed = Json::array();
    for (const std::size_t index : foremost(summary.tenants.size(), rank)) {
        const TenantReport& tenant = summary.tenants[index];
        const auto column = static_cast<std::size_t>(
            std::ranges::find(sampled, tenant.settings.name, &rnic::TenantSettings::name) - sampled.begin());
        listed.push_back({{"name", tenant.settings.name},
                          {"weight", tenant.settings.weight},
                          {"goodput_gbps", or_null(tenant.goodput_gbps())},
                          {"share", or_null(tenant.share)},
                          {"gbps", timeline.gbps([&](const ShareSeries::Sample& sample) {
                               return column < sampled.size() ? sample.bytes[column] : 0;
                           })}});
    }
    return {{"count", summary.tenants.size()},
            {"listed", std::move(listed)},
            {"times_us", timeline.times_us()},
            {"gbps", timeline.gbps([&](const ShareSeries::Sample& sample) {
                 const std::span tenants = std::span{sample.bytes}.first(sampled.size());
                 return std::reduce(tenants.begin(), tenants.end());
             })}};
}

Json counters_data(const Summary& summary) {
    rnic::Counters rnics;
    switching::Counters switches;
    std::map<std::string, std::uint64_t> drops;
    std::uint64_t peak_queue_bytes = 0;
    const auto add_drops = [&]<typename Drops>(const Drops& reasons) {
        for (const CounterField<Drops>& field : Drops::fields()) {
            drops[std::string{field.name}] += reasons.*field.member;
        }
    };
    for (const NodeResult& node : summary.nodes) {
        drops["fault"] += node.fault_drops();
        if (node.rnic_snapshot) {
            merge_counters(rnics, node.rnic_snapshot->counters);
            add_drops(node.rnic_snapshot->drops);
        } else {
            merge_counters(switches, node.switch_snapshot->counters);
            add_drops(node.switch_snapshot->drops);
            for (const switching::PortSnapshot& port : node.switch_snapshot->ports) {
                peak_queue_bytes = std::max(peak_queue_bytes, port.counters.peak_queue_bytes);
            }
        }
    }
    std::erase_if(drops, [](const auto& reason) { return reason.second == 0; });
    return {
        {"data_packets", rnics.data_packets},   {"retransmitted_packets", rnics.retransmitted_packets},
        {"naks_sent", rnics.naks_sent},         {"timeouts", rnics.timeouts},
        {"ecn_marked", switches.ecn_marked},    {"pause_frames", switches.pause_frames + rnics.pause_frames},
        {"peak_queue_bytes", peak_queue_bytes}, {"drops", drops}};
}

std::vector<std::string> linked_files(const FabricPlan& plan) {
    std::vector<std::string> files = result_files(plan);
    std::ranges::copy(claims_of(plan).captures, std::back_inserter(files));
    return files;
}

}  // namespace

std::string run_page(const FabricPlan& plan, const std::string& overview, const Summary& summary,
                     const Series& series) {
    const Timeline timeline{series.samples(), max_intervals};
    const LinkLoads loads = link_loads(plan, summary, series);
    Json data = fabric_data(plan, loads, series.ports(), timeline.samples());
    data.update(port_data(plan, summary, series, loads));
    data.update({{"page", "run"},
                 {"version", version},
                 {"name", plan.scenario().name.value_or("")},
                 {"seed", std::to_string(summary.seed)},
                 {"files", linked_files(plan)},
                 {"flows", flow_data(plan.topology(), summary, series.flows())},
                 {"overview", overview},
                 {"ok", summary.ok()},
                 {"partial", summary.is_partial()},
                 {"warnings", summary.warnings()},
                 {"elapsed_us", summary.elapsed.microseconds()},
                 {"counters", counters_data(summary)},
                 {"times_us", timeline.times_us()},
                 {"gbps", timeline.gbps([](const Series::Sample& sample) {
                      return std::reduce(sample.acknowledged_bytes.begin(), sample.acknowledged_bytes.end());
                  })},
                 {"workload_count", summary.workloads.size()},
                 {"workloads", workloads_data(summary, timeline)},
                 {"tenants", tenants_data(summary, series.shares())}});
    return page_around(data);
}

}  // namespace spindrift::apps::report
