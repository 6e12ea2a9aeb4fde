// The counters of running nodes, taken between two bursts.
#pragma once

#include "apps/control/plant.hpp"
#include "apps/results/summary.hpp"

namespace spindrift::apps {

struct NodeReading : NodeResult {
    Time taken;
    /// By port.
    std::vector<PortReading> links;
    /// Of an RNIC's receive buffers.
    std::vector<std::uint64_t> buffer_drops;

    /// Of an RNIC's port too, in a switch's terms.
    switching::PortCounters port_counters(std::size_t port) const;
    std::uint64_t queued_bytes(std::size_t port) const;
    /// What was lost at the port: to a full queue, a fault or its device.
    std::uint64_t port_drops(std::size_t port) const;
};

struct Readings {
    std::vector<NodeReading> nodes;
    std::vector<LcoreReading> lcores;
};

std::vector<NodeReading> read_nodes(Driver& driver, std::span<const LiveNode> nodes);

}  // namespace spindrift::apps
