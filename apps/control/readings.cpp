#include "apps/control/readings.hpp"

namespace spindrift::apps {

switching::PortCounters NodeReading::port_counters(std::size_t port) const {
    if (switch_snapshot) {
        return switch_snapshot->ports[port].counters;
    }
    const rnic::Counters& own = rnic_snapshot->counters;
    return {own.rx_packets,
            own.rx_bytes,
            own.tx_packets,
            own.tx_bytes,
            own.ecn_marked_packets,
            own.pause_frames,
            own.pause_frames_received,
            own.paused_ns,
            own.watchdog_trips};
}

std::uint64_t NodeReading::queued_bytes(std::size_t port) const {
    std::uint64_t bytes = 0;
    for (std::size_t priority = 0; switch_snapshot && priority < wire::priority_count; ++priority) {
        bytes += switch_snapshot->ports[port].priorities[priority].queued_bytes;
    }
    return bytes;
}

std::uint64_t NodeReading::port_drops(std::size_t port) const {
    const dpdk::PortCounters& device = ports[port].device;
    std::uint64_t drops = device.fault_drops + device.rx_too_long + device.rx_missed + device.rx_errors +
                          device.tx_link_down + device.tx_unsendable + device.tx_errors;
    for (std::size_t priority = 0; switch_snapshot && priority < wire::priority_count; ++priority) {
        drops += switch_snapshot->ports[port].priorities[priority].buffer_full;
    }
    return drops + (rnic_snapshot ? rnic_snapshot->drops.buffer_full : 0);
}

/// Adds what this lcore has of the node.
static void read_part(const LiveNode& node, std::size_t lcore, Time now, NodeReading& reading) {
    for (std::size_t index = 0; index < node.ports.size(); ++index) {
        if (const dpdk::Runtime::Plug& plug = node.ports[index].plug; plug.lcore == lcore) {
            merge_counters(reading.ports[index].device, plug.port->counters());
            reading.links[index] = plug.port->status();
            reading.taken = now;
        }
    }
    if (node.host != nullptr && node.ports.front().plug.lcore == lcore) {
        reading.rnic_snapshot = node.host->snapshot(rnic::workload::Detail::totals);
    }
    for (const LiveNode::Shard& shard : node.shards) {
        if (shard.lcore == lcore) {
            // It counts its time paused up to the last time that it was told.
            shard.engine->advance(now);
            reading.switch_snapshot->merge(shard.engine->snapshot());
        }
    }
}

std::vector<NodeReading> read_nodes(dpdk::Runtime& runtime, std::span<const LiveNode> nodes) {
    std::vector<NodeReading> readings;
    readings.reserve(nodes.size());
    for (const LiveNode& node : nodes) {
        NodeReading& reading = readings.emplace_back(NodeReading{{.name = node.name}});
        for (const LiveNode::Port& port : node.ports) {
            reading.ports.push_back(
                {port.name, 0,
                 port.plug.device ? runtime.device(*port.plug.device).counters() : dpdk::PortCounters{}});
        }
        reading.links.resize(node.ports.size());
        if (node.host == nullptr) {
            reading.switch_snapshot.emplace();
        }
    }
    // A call waits for a round of all the lcore's nodes, so it reads them all.
    for (std::size_t lcore = 0; lcore < runtime.lcore_count(); ++lcore) {
        runtime.lcore(lcore).call([&](Time now) {
            for (std::size_t index = 0; index < nodes.size(); ++index) {
                read_part(nodes[index], lcore, now, readings[index]);
            }
        });
    }
    return readings;
}

std::vector<LcoreReading> read_lcores(dpdk::Runtime& runtime) {
    std::vector<LcoreReading> readings(runtime.lcore_count());
    for (std::size_t index = 0; index < readings.size(); ++index) {
        runtime.lcore(index).call(
            [&](Time now) { readings[index] = {now, runtime.lcore(index).busy_time()}; });
    }
    return readings;
}

bool is_level(std::string_view counter, Merge merge) {
    constexpr std::array<std::string_view, 6> levels{"queued_bytes",          "themis_qps",
                                                     "hold_queues_in_use",    "multicast_groups",
                                                     "multicast_table_bytes", "recovery_gaps_open"};
    return merge == Merge::max || counter.find("peak") != std::string_view::npos ||
           std::ranges::count(levels, counter) > 0;
}

std::vector<NamedCount> counters_of(const NodeReading& node) {
    return node.switch_snapshot ? named_counts(node.switch_snapshot->counters)
                                : named_counts(node.rnic_snapshot->counters);
}

std::vector<NamedCount> drops_of(const NodeReading& node) {
    std::vector<NamedCount> drops = node.switch_snapshot ? named_counts(node.switch_snapshot->drops)
                                                         : named_counts(node.rnic_snapshot->drops);
    drops.push_back({"fault", "Lost to a fault", node.fault_drops()});
    return drops;
}

}  // namespace spindrift::apps
