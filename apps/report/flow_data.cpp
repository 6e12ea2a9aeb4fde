#include "apps/report/flow_data.hpp"

#include <set>

#include <nlohmann/json.hpp>

#include "apps/report/timeline.hpp"

namespace spindrift::apps::report {
namespace {

constexpr std::size_t max_intervals = 100;

using Track = FlowSeries::Track;

/// What flows.csv says of a QP. Rows do not name their QPs, so they are matched by hosts and times.
struct Match {
    const Track* track = nullptr;
    std::optional<NodeId> peer;
    /// Those that sent between its hosts.
    std::set<std::string_view> workloads;
    /// The rows that fit it, and the last of them.
    std::size_t count = 0;
    std::size_t number = 0;
    std::string_view workload;
    const workload::MessageRecord* message = nullptr;
};

bool fits(const Track& track, const workload::MessageRecord& message) {
    if (message.is_over_nvlink || message.posted < track.idle_at ||
        message.posted > track.samples.front().time ||
        message.bytes < track.samples.back().acknowledged_bytes) {
        return false;
    }
    const Time end = message.posted + message.completion_time;
    return !message.is_completed() || (end >= track.busy_at && end <= track.done_at);
}

std::vector<Match> matches_of(const Topology& topology, const Summary& summary, const FlowSeries& series) {
    const AddressPlan addresses{topology};
    std::vector<Match> matches;
    std::multimap<std::pair<std::uint32_t, std::uint32_t>, std::size_t> by_hosts;
    for (const Track& track : series.tracks()) {
        Match& match = matches.emplace_back(Match{&track});
        for (NodeId host = 0; host < topology.host_count() && !match.peer; ++host) {
            if (addresses.address(host).address == track.peer) {
                match.peer = host;
                by_hosts.emplace(std::pair{topology.host_numbers[track.host], topology.host_numbers[host]},
                                 matches.size() - 1);
            }
        }
    }
    std::size_t number = 0;
    for (const WorkloadReport& workload : summary.workloads) {
        for (const MessageRow& row : workload.rows) {
            ++number;
            for (auto [entry, end] = by_hosts.equal_range({row.source_host, row.destination_host});
                 entry != end; ++entry) {
                Match& match = matches[entry->second];
                match.workloads.insert(workload.totals.name);
                if (fits(*match.track, row.message)) {
                    ++match.count;
                    match.number = number;
                    match.workload = workload.totals.name;
                    match.message = &row.message;
                }
            }
        }
    }
    return matches;
}

/// Without the time after its work. Its row, if it has one, gives the exact start and end.
std::vector<FlowSeries::Sample> samples_of(const Match& match) {
    std::vector<FlowSeries::Sample> samples = match.track->samples;
    const auto first_idle =
        std::ranges::upper_bound(samples, match.track->busy_at, {}, &FlowSeries::Sample::time);
    if (match.count != 1) {
        samples.erase(first_idle + (first_idle != samples.end() ? 1 : 0), samples.end());
        return samples;
    }
    const workload::MessageRecord& message = *match.message;
    samples.erase(first_idle, samples.end());
    samples.insert(samples.begin(), {message.posted, 0});
    if (message.is_completed()) {
        samples.push_back({message.posted + message.completion_time, message.bytes});
    }
    return samples;
}

}  // namespace

Json flow_data(const Topology& topology, const Summary& summary, const FlowSeries& series) {
    Json data = Json::array();
    for (const Match& match : matches_of(topology, summary, series)) {
        const std::vector<FlowSeries::Sample> samples = samples_of(match);
        const Timeline timeline{samples, max_intervals};
        if (timeline.samples().size() < 2) {
            continue;
        }
        const std::string_view only_workload = match.workloads.size() == 1 ? *match.workloads.begin() : "";
        data.push_back({{"number", match.count == 1 ? Json(match.number) : Json()},
                        {"workload", match.count == 1 ? match.workload : only_workload},
                        {"qpn", match.track->qpn},
                        {"from", topology.nodes[match.track->host].name},
                        {"to", match.peer ? topology.nodes[*match.peer].name : to_string(match.track->peer)},
                        {"times_us", timeline.times_us()},
                        {"gbps", timeline.gbps([](const FlowSeries::Sample& sample) {
                             return sample.acknowledged_bytes;
                         })}});
    }
    return data;
}

}  // namespace spindrift::apps::report
