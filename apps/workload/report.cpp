#include "apps/workload/report.hpp"

#include <cmath>
#include <map>
#include <numeric>

#include "apps/cli/log.hpp"

namespace spindrift::apps {
namespace {

using workload::MessageRecord;
using workload::Outcome;
using workload::Result;

std::optional<Spread> spread_of(std::vector<double>& samples) {
    if (samples.empty()) {
        return std::nullopt;
    }
    std::ranges::sort(samples);
    const auto at = [&](std::size_t per_mille) { return samples[(samples.size() * per_mille - 1) / 1000]; };
    const double sum = std::accumulate(samples.begin(), samples.end(), 0.0);
    return Spread{sum / static_cast<double>(samples.size()), at(500), at(950), at(990), at(999), at(1000)};
}

Spread spread_of(const Histogram& ticks, Duration unit) {
    const auto scale = static_cast<double>(unit.ticks);
    const auto at = [&](double fraction) { return static_cast<double>(ticks.percentile(fraction)) / scale; };
    return {ticks.mean() / scale, at(0.5), at(0.95), at(0.99), at(0.999), at(1)};
}

std::uint64_t band_of(std::uint64_t bytes) {
    std::uint64_t limit = 1024;
    while (limit < bytes) {
        limit *= 4;
    }
    return limit;
}

/// A stream has rows for its first messages only, but they all have one size and one ideal time.
void measure_stream(WorkloadReport& report) {
    const Histogram& ticks = report.totals.completion_times;
    report.fct_us = spread_of(ticks, microseconds(1));
    if (const MessageRow& first = report.rows.front(); first.ideal > Duration{}) {
        const Spread slowdown = spread_of(ticks, first.ideal);
        report.slowdown = slowdown;
        report.slowdown_by_size = {
            {band_of(first.message.bytes), ticks.count(), slowdown.mean, slowdown.p99}};
    }
}

void measure_rows(WorkloadReport& report) {
    std::vector<double> times;
    std::vector<double> slowdowns;
    std::map<std::uint64_t, std::vector<double>> bands;
    for (const MessageRow& row : report.rows) {
        if (!row.message.is_completed()) {
            continue;
        }
        times.push_back(row.message.completion_time.microseconds());
        if (row.ideal > Duration{}) {
            slowdowns.push_back(static_cast<double>(row.message.completion_time.ticks) /
                                static_cast<double>(row.ideal.ticks));
            bands[band_of(row.message.bytes)].push_back(slowdowns.back());
        }
    }
    report.fct_us = spread_of(times);
    report.slowdown = spread_of(slowdowns);
    for (auto& [limit, samples] : bands) {
        const Spread spread = *spread_of(samples);
        report.slowdown_by_size.push_back({limit, samples.size(), spread.mean, spread.p99});
    }
}

/// Only a few errors are kept, and those of hosts that failed say more than those of hosts that waited for
/// them.
void add_errors(std::vector<std::string>& errors, const Result& part) {
    const bool is_cause = std::ranges::count(part.records, Outcome::failed, &MessageRecord::outcome) > 0;
    std::vector<std::string> merged = is_cause ? part.errors : errors;
    for (const std::string& error : is_cause ? errors : part.errors) {
        workload::add_error(merged, error);
    }
    errors = std::move(merged);
}

}  // namespace

std::span<MessageRow> WorkloadReport::add(const Result& part) {
    totals.messages += part.messages;
    totals.completed += part.completed;
    totals.failed += part.failed;
    totals.late += part.late;
    totals.timed_out = std::max(totals.timed_out, part.timed_out);
    totals.all_timed_out += part.all_timed_out;
    totals.bytes += part.bytes;
    totals.acknowledged_bytes += part.acknowledged_bytes;
    totals.nvlink_bytes += part.nvlink_bytes;
    totals.is_partial |= part.is_partial;
    corrupt_bytes_seen += part.corrupt_bytes.value_or(0);
    lacks_verdict |= !part.corrupt_bytes;
    totals.corrupt_bytes =
        corrupt_bytes_seen > 0 || !lacks_verdict ? std::optional{corrupt_bytes_seen} : std::nullopt;
    if (part.first_post) {
        totals.first_post = std::min(*part.first_post, totals.first_post.value_or(Time::never()));
    }
    totals.last_completion = std::max(totals.last_completion, part.last_completion);
    totals.completion_times.merge(part.completion_times);
    if (part.window) {
        const Result::Window so_far = totals.window.value_or(Result::Window{});
        totals.window = {std::max(so_far.length, part.window->length), so_far.bytes + part.window->bytes,
                         so_far.messages + part.window->messages};
    }
    if (part.fallback) {
        totals.fallback = part.fallback;
    }
    if (!part.errors.empty()) {
        add_errors(totals.errors, part);
    }
    if (part.rank) {
        ranks.push_back(*part.rank);
    }
    for (const MessageRecord& record : part.records) {
        rows.push_back({record});
    }
    return std::span{rows}.last(part.records.size());
}

void FallbackLog::add(const Result& result) {
    if (result.fallback && logged_.insert(result.name).second) {
        log::warning(result.name + ": " + *result.fallback);
    }
}

void WorkloadReport::finish() {
    std::ranges::sort(ranks, {}, &workload::RankRecord::rank);
    if (const auto posted = [](const MessageRow& row) { return row.message.posted; };
        !std::ranges::is_sorted(rows, {}, posted)) {
        std::ranges::stable_sort(rows, {}, posted);
    }
    if (totals.completion_times.count() > 0) {
        measure_stream(*this);
    } else {
        measure_rows(*this);
    }
}

}  // namespace spindrift::apps
