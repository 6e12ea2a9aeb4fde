#include "apps/results/timeline.hpp"

#include <map>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

namespace spindrift::apps {
namespace {

using workload::RankRecord;
using workload::Span;

std::string as_json(std::string_view text) {
    return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

/// A rank is a process. Perfetto drops slices that overlap on one thread, so each takes the first that is
/// free.
void add_rank(const std::string& workload, const RankRecord& rank, std::size_t process, std::size_t& threads,
              std::string& text) {
    const auto out = std::back_inserter(text);
    fmt::format_to(out, "{}\n{{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":{},\"args\":{{\"name\":{}}}}}",
                   process > 1 ? "," : "", process,
                   as_json(fmt::format("{}: rank {} on host{}", workload, rank.rank, rank.host)));
    std::vector<Span> spans = rank.spans;
    std::ranges::stable_sort(spans, {}, &Span::begin);
    // For the foreground and the background: the threads by when they are free.
    std::array<std::multimap<Time, std::size_t>, 2> tracks;
    for (const Span& span : spans) {
        auto& own = tracks[span.is_in_background ? 1 : 0];
        const bool is_new = own.empty() || own.begin()->first > span.begin;
        const std::size_t thread =
            is_new ? ++threads : own.extract(std::prev(own.upper_bound(span.begin))).mapped();
        own.emplace(span.end, thread);
        if (is_new) {
            fmt::format_to(out,
                           ",\n{{\"ph\":\"M\",\"name\":\"thread_name\",\"pid\":{},\"tid\":{},\"args\":{{"
                           "\"name\":\"{}\"}}}}",
                           process, thread, span.is_in_background ? "communication" : "program");
        }
        const std::int64_t begin = (span.begin - Time{}).nanoseconds();
        fmt::format_to(out,
                       ",\n{{\"ph\":\"X\",\"name\":{},\"cat\":\"{}\",\"pid\":{},\"tid\":{},\"ts\":{:.3f},"
                       "\"dur\":{:.3f}}}",
                       as_json(span.name), workload::activity_names[static_cast<std::size_t>(span.activity)],
                       process, thread, static_cast<double>(begin) / 1e3,
                       static_cast<double>((span.end - Time{}).nanoseconds() - begin) / 1e3);
    }
}

}  // namespace

std::string timeline_json(std::span<const WorkloadReport> workloads) {
    std::string text = R"({"otherData":{"by":"Spindrift"},"displayTimeUnit":"ns","traceEvents":[)";
    std::size_t processes = 0;
    // Viewers take the ids of processes and threads to be of one range.
    std::size_t threads = 1'000'000'000;
    for (const WorkloadReport& workload : workloads) {
        for (const RankRecord& rank : workload.ranks) {
            if (!rank.spans.empty()) {
                add_rank(workload.totals.name, rank, ++processes, threads, text);
            }
        }
    }
    return text + "\n]}\n";
}

}  // namespace spindrift::apps
