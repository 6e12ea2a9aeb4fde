#include "apps/report/rank_data.hpp"

#include <nlohmann/json.hpp>

namespace spindrift::apps::report {
namespace {

using workload::RankRecord;
using workload::Span;

constexpr std::size_t max_ranks = 32;
constexpr std::size_t columns = 1000;

/// For each column the digit of the activity at its middle, or a blank.
std::string strip_of(const RankRecord& rank, bool is_in_background, Time begin, Duration length) {
    const auto column_at = [&](Time time) {
        return std::min(
            static_cast<std::size_t>(std::lround((time - begin).seconds() / length.seconds() * columns)),
            columns);
    };
    std::string strip(columns, ' ');
    for (const Span& span : rank.spans) {
        if (span.is_in_background == is_in_background) {
            std::fill(&strip[column_at(span.begin)], &strip[column_at(span.end)],
                      static_cast<char>('0' + static_cast<int>(span.activity)));
        }
    }
    return strip.erase(strip.find_last_not_of(' ') + 1);
}

}  // namespace

Json rank_data(const WorkloadReport& workload) {
    Time begin = Time::never();
    Time end;
    bool is_cut = false;
    for (const RankRecord& rank : workload.ranks) {
        is_cut |= rank.spans_left_out > 0;
        for (const Span& span : rank.spans) {
            begin = std::min(begin, span.begin);
            end = std::max(end, span.end);
        }
    }
    if (begin >= end) {
        return {};
    }
    Json rows = Json::array();
    for (const std::size_t index : spread_indexes(workload.ranks.size(), max_ranks)) {
        const RankRecord& rank = workload.ranks[index];
        rows.push_back(
            {rank.rank, strip_of(rank, false, begin, end - begin), strip_of(rank, true, begin, end - begin)});
    }
    return {{"count", workload.ranks.size()},
            {"rows", std::move(rows)},
            {"columns", columns},
            {"activities", workload::activity_names},
            {"is_cut", is_cut},
            {"span_us", {(begin - Time{}).microseconds(), (end - Time{}).microseconds()}}};
}

}  // namespace spindrift::apps::report
