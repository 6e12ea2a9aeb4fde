// flows.csv, and the terminal's table of workloads.
#include <cmath>

#include <fmt/compile.h>

#include "apps/cli/table.hpp"
#include "apps/workload/report.hpp"

namespace spindrift::apps {
namespace {

constexpr std::array<std::string_view, 5> outcome_names{"ok", "corrupt", "failed", "stuck", "unfinished"};

/// A comma, and then microseconds to the tick if they are known.
void append_time(std::string& text, Duration span, bool is_known) {
    constexpr std::int64_t ticks = microseconds(1).ticks;
    static_assert(ticks == 100'000);
    text += ',';
    if (is_known) {
        fmt::format_to(std::back_inserter(text), FMT_COMPILE("{}.{:05}"), span.ticks / ticks,
                       span.ticks % ticks);
    }
}

std::string endpoints_of(const WorkloadReport& workload, const MessageRow& row) {
    if (workload.has_ideal_times()) {
        return std::to_string(row.source_host) + ',' + std::to_string(row.destination_host);
    }
    const auto own =
        std::ranges::find(workload.own_addresses, row.message.to.is_v4(), &wire::IpAddress::is_v4);
    return (own != workload.own_addresses.end() ? to_string(*own) : "") + ',' + to_string(row.message.to);
}

std::string figure(const std::optional<Spread>& spread, double Spread::* which, int places) {
    return decimal(spread ? std::optional{*spread.*which} : std::nullopt, places);
}

}  // namespace

std::string decimal(std::optional<double> value, int places, double scale) {
    if (!value) {
        return "-";
    }
    // A small figure gets more places, so that it does not read as 0.
    const double scaled = *value * scale;
    const int needed = scaled > 0 ? 1 - static_cast<int>(std::floor(std::log10(scaled))) : 0;
    return fmt::format("{:.{}f}", scaled, std::max(places, needed));
}

std::string completed_of_all(const workload::Result& result) {
    return std::to_string(result.completed) +
           (result.completed < result.messages ? '/' + std::to_string(result.messages) : "");
}

std::string verdict(const workload::Result& result) {
    if (result.corrupt_bytes.value_or(0) > 0) {
        return "CORRUPT";
    }
    if (!result.ok()) {
        return "FAILED";
    }
    if (result.is_partial) {
        return "partial";
    }
    return result.corrupt_bytes ? "verified" : "unverified";
}

std::string flows_csv(std::span<const WorkloadReport> workloads) {
    std::string text = "workload,src,dst,bytes,start_us,fct_us,ideal_us,status\n";
    for (const WorkloadReport& workload : workloads) {
        const std::string name = csv_text(workload.totals.name);
        constexpr std::size_t usual_row = 64;
        text.reserve(text.size() + workload.rows.size() * (name.size() + usual_row));
        for (const MessageRow& row : workload.rows) {
            const workload::MessageRecord& message = row.message;
            fmt::format_to(std::back_inserter(text), FMT_COMPILE("{},{},{}"), name,
                           endpoints_of(workload, row), message.bytes);
            append_time(text, message.posted - Time{}, message.posted != Time::never());
            append_time(text, message.completion_time, message.is_completed());
            append_time(text, row.ideal, row.ideal > Duration{});
            text += ',';
            text += outcome_names[static_cast<std::size_t>(message.outcome)];
            text += '\n';
        }
    }
    return text;
}

std::string workload_table(std::span<const WorkloadReport> workloads) {
    if (workloads.empty()) {
        return {};
    }
    std::vector<Row> rows{{"workload", "kind", "messages", "time us", "Gb/s", "mean FCT us", "p99 FCT us",
                           "mean slowdown", "p99 slowdown", "result"}};
    std::string notes;
    for (const WorkloadReport& workload : workloads) {
        const workload::Result& totals = workload.totals;
        const auto time = totals.completion_time();
        rows.push_back({totals.name, workload.kind, completed_of_all(totals),
                        time ? decimal(time->microseconds(), 1) : "-", decimal(totals.goodput_gbps(), 2),
                        figure(workload.fct_us, &Spread::mean, 1), figure(workload.fct_us, &Spread::p99, 1),
                        figure(workload.slowdown, &Spread::mean, 3),
                        figure(workload.slowdown, &Spread::p99, 2), verdict(totals)});
        if (!workload.remark.empty()) {
            notes += fmt::format("{}: {}\n", totals.name, workload.remark);
        }
        if (totals.late > 0) {
            notes += fmt::format("{}: {} flows started late, because their QPs were still connecting\n",
                                 totals.name, totals.late);
        }
    }
    if (std::ranges::none_of(workloads, &WorkloadReport::has_ideal_times)) {
        for (Row& row : rows) {
            row.erase(row.end() - 3, row.end() - 1);
        }
    }
    return format_table(rows) + notes;
}

}  // namespace spindrift::apps
