// The counters of running nodes, taken between two bursts.
#pragma once

#include "apps/control/plant.hpp"
#include "apps/daemon/summary.hpp"

namespace spindrift::apps {

struct NodeReading : NodeResult {
    Time taken;
    /// By port.
    std::vector<dpdk::Port::Status> links;

    /// Of an RNIC's one port too, in a switch's terms.
    switching::PortCounters port_counters(std::size_t port) const;
    std::uint64_t queued_bytes(std::size_t port) const;
    /// What was lost at the port: to a full queue, a fault or its device.
    std::uint64_t port_drops(std::size_t port) const;
};

struct LcoreReading {
    Time taken;
    Duration busy;
};

struct Readings {
    std::vector<NodeReading> nodes;
    std::vector<LcoreReading> lcores;
};

std::vector<NodeReading> read_nodes(dpdk::Runtime& runtime, std::span<const LiveNode> nodes);
std::vector<LcoreReading> read_lcores(dpdk::Runtime& runtime);

struct NamedCount {
    std::string_view name;
    std::string_view help;
    std::uint64_t value = 0;
    /// It can fall too.
    bool is_level = false;
};

bool is_level(std::string_view counter, Merge merge);

template <typename Counters>
std::vector<NamedCount> named_counts(const Counters& counters) {
    std::vector<NamedCount> counts;
    for (const CounterField<Counters>& field : Counters::fields()) {
        counts.push_back({field.name, field.help, counters.*field.member, is_level(field.name, field.merge)});
    }
    return counts;
}

/// As in summary.json.
std::vector<NamedCount> counters_of(const NodeReading& node);
std::vector<NamedCount> drops_of(const NodeReading& node);

}  // namespace spindrift::apps
