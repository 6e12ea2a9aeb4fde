#include "apps/report/run_page.hpp"

#include <numeric>

#include <nlohmann/json.hpp>

#include "apps/report/fabric_data.hpp"
#include "apps/report/rank_data.hpp"

namespace spindrift::apps::report {
namespace {

constexpr std::size_t max_intervals = 200;
/// A scheduler serves tenants in turns, which short intervals would show in place of their shares.
constexpr std::size_t max_tenant_intervals = 40;
/// Of workloads, and of tenants.
constexpr std::size_t max_listed = 64;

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

/// Samples are running totals, so that any of them can be left out.
template <typename Sample>
class Timeline {
public:
    Timeline(const std::vector<Sample>& all, std::size_t intervals) {
        for (const std::size_t index : spread_indexes(all.size(), intervals + 1)) {
            if (samples_.empty() || all[index].time > samples_.back()->time) {
                samples_.push_back(&all[index]);
            }
        }
        // A run may end just after a sample, and a rate over that sliver would be noise.
        const auto time_before_last = [&](std::size_t back) {
            return samples_[samples_.size() - 1 - back]->time;
        };
        if (samples_.size() > 2 &&
            (time_before_last(0) - time_before_last(1)) * 2 < time_before_last(1) - time_before_last(2)) {
            samples_.erase(samples_.end() - 2);
        }
    }

    const std::vector<const Sample*>& samples() const { return samples_; }

    /// The bounds of the intervals.
    std::vector<double> times_us() const {
        std::vector<double> times;
        times.reserve(samples_.size());
        for (const Sample* sample : samples_) {
            times.push_back(rounded((sample->time - Time{}).microseconds(), 10));
        }
        return times;
    }

    template <typename BytesOf>
    std::vector<double> gbps(BytesOf bytes_of) const {
        std::vector<double> rates;
        for (std::size_t i = 1; i < samples_.size(); ++i) {
            // A total falls when a half-sent message fails.
            const std::uint64_t after = bytes_of(*samples_[i]);
            const std::uint64_t gain = after - std::min<std::uint64_t>(after, bytes_of(*samples_[i - 1]));
            const Duration span = samples_[i]->time - samples_[i - 1]->time;
            rates.push_back(rounded(static_cast<double>(gain) * 8e-9 / span.seconds()));
        }
        return rates;
    }

private:
    std::vector<const Sample*> samples_;
};

/// Pairs of an FCT in microseconds and a percentile, by nearest rank as in summary.json.
Json fct_percentiles(const WorkloadReport& workload) {
    const Histogram& histogram = workload.totals.completion_times;
    std::vector<double> times;
    if (histogram.count() == 0) {
        for (const MessageRow& row : workload.rows) {
            if (row.message.is_completed()) {
                times.push_back(row.message.completion_time.microseconds());
            }
        }
        if (times.empty()) {
            return Json::array();
        }
        std::ranges::sort(times);
    }
    const auto at = [&](std::size_t per_mille) {
        if (!times.empty()) {
            return times[(std::max<std::size_t>(times.size() * per_mille, 1) - 1) / 1000];
        }
        const std::uint64_t ticks =
            per_mille == 0 ? histogram.min() : histogram.percentile(static_cast<double>(per_mille) / 1000);
        return Duration{static_cast<std::int64_t>(ticks)}.microseconds();
    };
    Json points = Json::array();
    for (std::size_t per_mille = 0; per_mille <= 1000; per_mille += per_mille < 990 ? 10 : 1) {
        points.push_back({rounded(at(per_mille)), static_cast<double>(per_mille) / 10});
    }
    return points;
}

Json workload_data(const WorkloadReport& workload) {
    const workload::Result& totals = workload.totals;
    const auto figure = [](const std::optional<Spread>& spread, double Spread::* which) {
        return spread ? Json(rounded(*spread.*which)) : Json();
    };
    Json bands = Json::array();
    for (const SizeBand& band : workload.slowdown_by_size) {
        bands.push_back(
            {{"up_to_bytes", band.up_to_bytes}, {"mean", rounded(band.mean)}, {"p99", rounded(band.p99)}});
    }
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
            {"fct_percentiles", fct_percentiles(workload)},
            {"slowdown_by_size", std::move(bands)}};
}

Json workloads_data(const Summary& summary, const Timeline<Series::Sample>& timeline) {
    const auto rank = [&](std::size_t index) {
        const workload::Result& totals = summary.workloads[index].totals;
        return std::pair{!totals.ok(), totals.bytes};
    };
    Json workloads = Json::array();
    for (const std::size_t index : foremost(summary.workloads.size(), rank)) {
        Json workload = workload_data(summary.workloads[index]);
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

}  // namespace

std::string run_page(const FabricPlan& plan, const std::string& overview, const Summary& summary,
                     const Series& series) {
    const Timeline timeline{series.samples(), max_intervals};
    Json data =
        fabric_data(plan.topology(), link_loads(plan, summary, series), series.ports(), timeline.samples());
    data.update({{"page", "run"},
                 {"version", version},
                 {"name", plan.scenario().name.value_or("")},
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
