#include "apps/compare/curves.hpp"

#include <algorithm>

#include <nlohmann/json.hpp>

#include "apps/report/distribution.hpp"
#include "apps/report/names.hpp"
#include "apps/report/size_groups.hpp"

namespace spindrift::apps::report {
namespace {

/// Runs are sampled at different rates, so each counts as this many samples of its queues.
constexpr std::uint64_t queue_samples_per_run = 1000;

/// What is pooled over the seeds.
struct Pools {
    struct Workload {
        Distribution fct_us;
        SizeGroups sizes;
    };

    std::map<std::string, Workload> workloads;
    std::map<std::string, Distribution> queues;

    void merge(const Pools& other) {
        for (const auto& [name, theirs] : other.workloads) {
            workloads[name].fct_us.merge(theirs.fct_us);
            workloads[name].sizes.merge(theirs.sizes);
        }
        for (const auto& [name, theirs] : other.queues) {
            queues[name].merge(theirs);
        }
    }
};

/// An older report has no sizes or queues.
Pools pools_of(const Json& run) {
    Pools pools;
    for (const Json& workload : run.at("workloads")) {
        pools.workloads[workload.at("name")] = {
            {workload.at("fct_percentiles"), workload.at("completed")},
            workload.contains("sizes") ? SizeGroups{workload.at("sizes")} : SizeGroups{}};
    }
    const Json queues = run.value("queues", Json::object());
    for (const auto& entry : queues.items()) {
        pools.queues[entry.key()] = {entry.value(), queue_samples_per_run};
    }
    return pools;
}

/// A figure, and the port that has the most of it, as a number among `Names`.
struct Peak {
    double value = 0;
    std::size_t port = 0;

    void raise(const Peak& other) { *this = other.value > value ? other : *this; }
};

struct Interval {
    double begin = 0;
    double end = 0;
    double gbps = 0;
    double paused = 0;
    Peak most_paused;
    Peak queue;
};

/// With the tiers taken together. An older report names no ports.
std::vector<Interval> intervals_of(const Json& run, Names& ports) {
    std::vector<Interval> intervals;
    const Json& times = run.at("times_us");
    for (std::size_t i = 0; i + 1 < times.size(); ++i) {
        Interval& interval =
            intervals.emplace_back(Interval{times.at(i), times.at(i + 1), run.at("gbps").at(i)});
        for (const Json& hop : run.at("hops")) {
            const auto peak = [&](const char* figure, const char* names) {
                const std::string port = hop.contains(names)
                                             ? run.at("port_names").at(hop.at(names).at(i).get<std::size_t>())
                                             : Json("");
                return Peak{hop.at(figure).at(i), ports.number_of(port)};
            };
            interval.queue.raise(peak("queue_bytes", "queue_ports"));
            const Peak paused = peak("paused", "paused_ports");
            interval.paused += paused.value;
            interval.most_paused.raise(paused);
        }
    }
    return intervals;
}

/// Adds a part of each of `run` to the intervals that it overlaps, so that the area under a curve is kept.
void add_to_mean(std::vector<Interval>& mean, std::span<const Interval> run, double part) {
    std::size_t first = 0;
    for (Interval& into : mean) {
        while (first < run.size() && run[first].end <= into.begin) {
            ++first;
        }
        for (std::size_t i = first; i < run.size() && run[i].begin < into.end; ++i) {
            const double overlap = std::min(run[i].end, into.end) - std::max(run[i].begin, into.begin);
            const double weight = part * overlap / (into.end - into.begin);
            into.gbps += run[i].gbps * weight;
            into.paused += run[i].paused * weight;
            into.most_paused.raise(run[i].most_paused);
            into.queue.raise(run[i].queue);
        }
    }
}

/// In the intervals of the longest run. One that has ended counts as 0.
Json over_time(std::span<const std::vector<Interval>> runs, const Names& all_ports) {
    const auto end_of = [](const std::vector<Interval>& run) { return run.empty() ? 0 : run.back().end; };
    std::vector<Interval> mean;
    for (const Interval& interval : *std::ranges::max_element(runs, {}, end_of)) {
        mean.push_back({interval.begin, interval.end});
    }
    for (const std::vector<Interval>& run : runs) {
        add_to_mean(mean, run, 1 / static_cast<double>(runs.size()));
    }
    Json data{{"times_us", Json::array({mean.empty() ? 0 : mean.front().begin})}};
    for (const char* key : {"gbps", "paused", "paused_ports", "queue_bytes", "queue_ports"}) {
        data[key] = Json::array();
    }
    Names ports;
    for (const Interval& interval : mean) {
        data["times_us"].push_back(interval.end);
        data["gbps"].push_back(rounded(interval.gbps));
        data["paused"].push_back(rounded(interval.paused));
        data["paused_ports"].push_back(ports.number_of(all_ports.all()[interval.most_paused.port]));
        data["queue_bytes"].push_back(static_cast<std::uint64_t>(interval.queue.value));
        data["queue_ports"].push_back(ports.number_of(all_ports.all()[interval.queue.port]));
    }
    data["port_names"] = ports.all();
    return data;
}

}  // namespace

Json curves_data(std::span<const batch::Run> seeds, std::span<const batch::Result> results,
                 std::size_t most_cells) {
    Pools pools;
    Names ports;
    std::vector<std::vector<Interval>> runs;
    for (std::size_t i = 0; i < seeds.size(); ++i) {
        if (results[i].status != batch::Result::Status::ok) {
            continue;
        }
        try {
            const Json run = data_in(seeds[i].folder / "report.html");
            const Pools own = pools_of(run);
            runs.push_back(intervals_of(run, ports));
            pools.merge(own);
        } catch (const Json::exception&) {
            // The page says how many seeds its curves have.
            continue;
        }
    }
    if (runs.empty()) {
        return {};
    }
    Json data = over_time(runs, ports);
    data["seeds"] = runs.size();
    data["workloads"] = Json::array();
    for (auto& [name, workload] : pools.workloads) {
        data["workloads"].push_back({{"name", name},
                                     {"fct_percentiles", workload.fct_us.percentiles()},
                                     {"sizes", workload.sizes.data(most_cells)}});
    }
    data["queues"] = Json::object();
    for (auto& [name, queue] : pools.queues) {
        data["queues"][name] = queue.percentiles();
    }
    return data;
}

}  // namespace spindrift::apps::report
