#include "apps/results/node_tables.hpp"

#include <map>

#include <fmt/format.h>

#include "apps/cli/table.hpp"

namespace spindrift::apps {
namespace {

void add_names(std::string& text, const Counts& counts, std::string_view prefix = "") {
    for (const Count& count : counts) {
        fmt::format_to(std::back_inserter(text), ",{}{}", prefix, count.name);
    }
}

template <typename Counters>
bool is_zero(const Counters& counters) {
    return std::ranges::all_of(Counters::fields(),
                               [&](const auto& field) { return counters.*field.member == 0; });
}

template <typename Counters>
void add_values(std::string& text, const Counters& counters) {
    for (const auto& field : Counters::fields()) {
        text.append(",").append(fmt::format_int{counters.*field.member}.c_str());
    }
}

/// Each has the prefix of its column.
using Sections = std::array<std::pair<std::string_view, Counts>, 3>;

Sections sections_of(const NodeResult& node) {
    Counts own = node.counters();
    own.push_back({.name = "mbufs_leaked", .value = node.mbufs_leaked});
    Counts served;
    if (node.rnic_snapshot) {
        const workload::ServedResult& result = node.rnic_snapshot->served;
        served = {{.name = "flows", .value = result.flows},
                  {.name = "failed_flows", .value = result.failed_flows},
                  {.name = "refused_flows", .value = result.refused_flows},
                  {.name = "bytes", .value = result.bytes}};
    }
    return {{{"", std::move(own)}, {"drops.", node.drops()}, {"served.", std::move(served)}}};
}

}  // namespace

std::string nodes_csv(const Summary& summary) {
    std::string text = "node,kind";
    // A switch and an RNIC share the columns of the counters that both have.
    std::map<std::pair<std::string_view, std::string_view>, std::size_t> columns;
    const std::array blanks{NodeResult{.rnic_snapshot = workload::HostSnapshot{}},
                            NodeResult{.switch_snapshot = switching::Snapshot{}}};
    std::array<std::vector<std::size_t>, blanks.size()> places;
    for (std::size_t kind = 0; kind < blanks.size(); ++kind) {
        for (const auto& [prefix, counts] : sections_of(blanks[kind])) {
            for (const Count& count : counts) {
                const auto [column, is_new] = columns.try_emplace({prefix, count.name}, columns.size());
                text += is_new ? fmt::format(",{}{}", prefix, count.name) : "";
                places[kind].push_back(column->second);
            }
        }
    }
    text += '\n';
    for (const NodeResult& node : summary.nodes) {
        Row cells(columns.size());
        auto place = places[node.switch_snapshot ? 1 : 0].begin();
        for (const auto& [prefix, counts] : sections_of(node)) {
            for (const Count& count : counts) {
                cells[*place++] = std::to_string(count.value);
            }
        }
        text += fmt::format("{},{},{}\n", csv_text(node.name), node.switch_snapshot ? "switch" : "rnic",
                            fmt::join(cells, ","));
    }
    return text;
}

std::string ports_csv(const Summary& summary) {
    std::string text = "node,port";
    add_names(text, counts_of(switching::PortCounters{}));
    add_names(text, counts_of(DeviceCounters{}), "device.");
    text += '\n';
    for (const NodeResult& node : summary.nodes) {
        for (std::size_t index = 0; index < node.ports.size(); ++index) {
            PortResult port = node.ports[index];
            if (node.switch_snapshot) {
                port.traffic = node.switch_snapshot->ports[index].counters;
            } else {
                port.count(node.rnic_snapshot->counters);
            }
            if (!is_zero(*port.traffic) || !is_zero(port.device)) {
                text += csv_text(node.name) + ',' + csv_text(port.name);
                add_values(text, *port.traffic);
                add_values(text, port.device);
                text += '\n';
            }
        }
    }
    return text;
}

std::string queues_csv(const Summary& summary) {
    std::string text = "node,port,priority";
    add_names(text, counts_of(switching::QueueCounters{}));
    text += '\n';
    for (const NodeResult& node : summary.nodes) {
        for (std::size_t index = 0; node.switch_snapshot && index < node.ports.size(); ++index) {
            const auto& queues = node.switch_snapshot->ports[index].priorities;
            for (std::size_t priority = 0; priority < queues.size(); ++priority) {
                if (!is_zero(queues[priority])) {
                    text += fmt::format("{},{},{}", csv_text(node.name), csv_text(node.ports[index].name),
                                        priority);
                    add_values(text, queues[priority]);
                    text += '\n';
                }
            }
        }
    }
    return text;
}

}  // namespace spindrift::apps
