#include "apps/control/readings.hpp"

namespace spindrift::apps {

switching::PortCounters NodeReading::port_counters(std::size_t port) const {
    if (switch_snapshot) {
        return switch_snapshot->ports[port].counters;
    }
    const rnic::Counters& own = rnic_snapshot->counters;
    return {own.rx_packets,   own.rx_bytes,  own.tx_packets,    own.tx_bytes,      own.ecn_marked_packets,
            own.pause_frames, own.pause_frames_received, own.paused_ns, own.watchdog_trips};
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

NodeReading read_node(dpdk::Runtime& runtime, const LiveNode& node) {
    NodeReading reading{{.name = node.name}};
    for (const LiveNode::Port& port : node.ports) {
        reading.ports.push_back(
            {port.name, 0, port.plug.device ? runtime.device(*port.plug.device).counters() : dpdk::PortCounters{}});
    }
    reading.links.resize(node.ports.size());
    const auto read_ports = [&](std::size_t lcore, Time now) {
        reading.taken = now;
        for (std::size_t index = 0; index < node.ports.size(); ++index) {
            if (const dpdk::Runtime::Plug& plug = node.ports[index].plug; plug.lcore == lcore) {
                merge_counters(reading.ports[index].device, plug.port->counters());
                reading.links[index] = plug.port->status();
            }
        }
    };
    if (const std::size_t lcore = node.ports.front().plug.lcore; node.host != nullptr) {
        runtime.lcore(lcore).call([&](Time now) {
            read_ports(lcore, now);
            reading.rnic_snapshot = node.host->snapshot(rnic::workload::Detail::totals);
        });
        return reading;
    }
    switching::Snapshot& total = reading.switch_snapshot.emplace();
    for (const LiveNode::Shard& shard : node.shards) {
        switching::Snapshot part;
        runtime.lcore(shard.lcore).call([&](Time now) {
            read_ports(shard.lcore, now);
            // It counts its time paused up to the last time that it was told.
            shard.engine->advance(now);
            part = shard.engine->snapshot();
        });
        total.merge(part);
    }
    return reading;
}

std::vector<LcoreReading> read_lcores(dpdk::Runtime& runtime) {
    std::vector<LcoreReading> readings(runtime.lcore_count());
    for (std::size_t index = 0; index < readings.size(); ++index) {
        runtime.lcore(index).call([&](Time now) { readings[index] = {now, runtime.lcore(index).busy_time()}; });
    }
    return readings;
}

bool is_level(std::string_view counter, Merge merge) {
    constexpr std::array<std::string_view, 6> levels{"queued_bytes",     "themis_qps",            "hold_queues_in_use",
                                                     "multicast_groups", "multicast_table_bytes", "recovery_gaps_open"};
    return merge == Merge::max || counter.find("peak") != std::string_view::npos || std::ranges::count(levels, counter) > 0;
}

std::vector<NamedCount> counters_of(const NodeReading& node) {
    return node.switch_snapshot ? named_counts(node.switch_snapshot->counters) : named_counts(node.rnic_snapshot->counters);
}

std::vector<NamedCount> drops_of(const NodeReading& node) {
    std::vector<NamedCount> drops =
        node.switch_snapshot ? named_counts(node.switch_snapshot->drops) : named_counts(node.rnic_snapshot->drops);
    drops.push_back({"fault", "Lost to a fault", node.fault_drops()});
    return drops;
}

}  // namespace spindrift::apps
