#include "apps/report/port_data.hpp"

#include <nlohmann/json.hpp>

#include "apps/report/distribution.hpp"
#include "apps/report/timeline.hpp"

namespace spindrift::apps::report {
namespace {

constexpr std::size_t max_ports_per_figure = 6;
constexpr std::size_t max_heat_rows = 32;
constexpr std::size_t max_heat_intervals = 100;

struct Port {
    /// Among a sample's ports.
    std::size_t place = 0;
    std::uint64_t peak_queue_bytes = 0;
    std::uint64_t paused_ns = 0;
    std::uint64_t pause_frames = 0;
};

std::vector<Port> ports_of(const Topology& topology, const Summary& summary, const Series& series) {
    std::map<std::string_view, const NodeResult*> results;
    for (const NodeResult& node : summary.nodes) {
        results.emplace(node.name, &node);
    }
    std::vector<Port> ports;
    for (const auto& [node, id] : series.ports()) {
        const std::size_t place = ports.size();
        const NodeResult& result = *results.at(topology.nodes[node].name);
        if (result.switch_snapshot) {
            const switching::PortCounters& counters = result.switch_snapshot->ports[id].counters;
            ports.push_back({place, counters.peak_queue_bytes, counters.paused_ns, counters.pause_frames});
        } else {
            // The summary has a host's two ports together.
            const Duration paused = series.samples().back().ports[place].paused;
            ports.push_back({place, 0, static_cast<std::uint64_t>(paused.microseconds() * 1000),
                             topology.is_twin(node) ? 0 : result.rnic_snapshot->counters.pause_frames});
        }
    }
    return ports;
}

/// The highest by each figure, with the longest queue first.
std::vector<Port> worst_of(std::vector<Port> ports) {
    std::map<std::size_t, Port> chosen;
    for (const auto figure : {&Port::peak_queue_bytes, &Port::paused_ns, &Port::pause_frames}) {
        const std::span top = std::span{ports}.first(std::min(ports.size(), max_ports_per_figure));
        std::ranges::partial_sort(ports, ports.begin() + std::ssize(top), [&](const Port& a, const Port& b) {
            return std::pair{a.*figure, b.place} > std::pair{b.*figure, a.place};
        });
        for (const Port& port : top) {
            if (port.*figure > 0) {
                chosen.emplace(port.place, port);
            }
        }
    }
    std::vector<Port> worst;
    worst.reserve(chosen.size());
    for (const auto& [place, port] : chosen) {
        worst.push_back(port);
    }
    std::ranges::stable_sort(worst, std::greater{}, [](const Port& port) {
        return std::tuple{port.peak_queue_bytes, port.paused_ns, port.pause_frames};
    });
    return worst;
}

Json worst_ports_data(const FabricPlan& plan, const Summary& summary, const Series& series,
                      std::span<const Series::Sample> loaded) {
    Json data = Json::array();
    for (const Port& port : worst_of(ports_of(plan.topology(), summary, series))) {
        const auto queue_at = [&](const Series::Sample& sample) {
            return sample.ports[port.place].queued_bytes;
        };
        const Series::Sample& fullest = *std::ranges::max_element(series.samples(), {}, queue_at);
        const bool has_queued = queue_at(fullest) > 0;
        Distribution queue;
        if (has_queued && data.size() < max_ports_per_figure) {
            for (const Series::Sample& sample : loaded) {
                queue.add(static_cast<double>(queue_at(sample)));
            }
        }
        const CableEnd end = series.ports()[port.place];
        data.push_back(
            {{"name", port_label(plan, end)},
             {"peak_queue_bytes", plan.topology().is_host(end.node) ? Json() : Json(port.peak_queue_bytes)},
             {"fullest_us", has_queued ? Json(rounded((fullest.time - Time{}).microseconds())) : Json()},
             {"paused_us", rounded(static_cast<double>(port.paused_ns) / 1000)},
             {"pause_frames", port.pause_frames},
             {"queue_percentiles", queue.percentiles()}});
    }
    return data;
}

Json queues_data(const Topology& topology, const Series& series, std::span<const Series::Sample> loaded) {
    Distribution fullest;
    Distribution all;
    for (const Series::Sample& sample : loaded) {
        std::uint64_t most = 0;
        std::uint64_t empty = 0;
        for (std::size_t place = 0; place < sample.ports.size(); ++place) {
            const std::uint64_t bytes = sample.ports[place].queued_bytes;
            most = std::max(most, bytes);
            all.add(static_cast<double>(bytes), bytes > 0 ? 1 : 0);
            empty += bytes == 0 && !topology.is_host(series.ports()[place].node) ? 1 : 0;
        }
        all.add(0, empty);
        fullest.add(static_cast<double>(most));
    }
    return {{"fullest", fullest.percentiles()}, {"all", all.percentiles()}};
}

Json heat_map_data(const FabricPlan& plan, const Series& series, const LinkLoads& loads) {
    const Timeline timeline{series.samples(), max_heat_intervals};
    std::map<std::pair<NodeId, PortId>, const LinkLoads::Direction*> busiest;
    for (const LinkLoads::Direction& direction : loads.directions) {
        if (busiest.size() < max_heat_rows && direction.load > 0) {
            busiest.emplace(std::pair{direction.from, direction.port}, &direction);
        }
    }
    Json rows = Json::array();
    for (const auto& entry : busiest) {
        const LinkLoads::Direction& direction = *entry.second;
        Json percents = Json::array();
        for (const double gbps :
             timeline.gbps([&](const Series::Sample& sample) { return direction.wire_bytes(sample); })) {
            percents.push_back(
                std::lround(gbps * 1e11 / static_cast<double>(direction.rate.bits_per_second)));
        }
        rows.push_back({port_label(plan, {direction.from, direction.port}), std::move(percents)});
    }
    return {{"times_us", timeline.times_us()}, {"rows", std::move(rows)}};
}

}  // namespace

Json port_data(const FabricPlan& plan, const Summary& summary, const Series& series, const LinkLoads& loads) {
    const std::span<const Series::Sample> loaded{
        std::ranges::lower_bound(series.samples(), loads.begin, {}, &Series::Sample::time),
        std::ranges::upper_bound(series.samples(), loads.end, {}, &Series::Sample::time)};
    return {{"worst_ports", worst_ports_data(plan, summary, series, loaded)},
            {"queues", queues_data(plan.topology(), series, loaded)},
            {"heat_map", heat_map_data(plan, series, loads)}};
}

}  // namespace spindrift::apps::report
