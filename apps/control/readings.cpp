#include "apps/control/readings.hpp"

#include <map>

namespace spindrift::apps {

switching::PortCounters NodeReading::port_counters(std::size_t port) const {
    return switch_snapshot ? switch_snapshot->ports[port].counters : *ports[port].traffic;
}

std::uint64_t NodeReading::queued_bytes(std::size_t port) const {
    std::uint64_t bytes = 0;
    for (std::size_t priority = 0; switch_snapshot && priority < wire::priority_count; ++priority) {
        bytes += switch_snapshot->ports[port].priorities[priority].queued_bytes;
    }
    return bytes;
}

std::uint64_t NodeReading::port_drops(std::size_t port) const {
    const DeviceCounters& device = ports[port].device;
    std::uint64_t drops = device.fault_drops + device.rx_too_long + device.rx_missed + device.rx_errors +
                          device.tx_link_down + device.tx_unsendable + device.tx_errors;
    for (std::size_t priority = 0; switch_snapshot && priority < wire::priority_count; ++priority) {
        drops += switch_snapshot->ports[port].priorities[priority].buffer_full;
    }
    return drops + (rnic_snapshot ? buffer_drops[port] : 0);
}

std::vector<NodeReading> read_nodes(Driver& driver, std::span<const LiveNode> nodes) {
    std::vector<CableEnd> ends;
    std::map<NodeId, std::size_t> owners;
    std::vector<NodeId> engines;
    for (std::size_t index = 0; index < nodes.size(); ++index) {
        for (const LiveNode::Port& port : nodes[index].ports) {
            ends.push_back(port.end);
        }
        for (const LiveNode::Shard& shard : nodes[index].shards) {
            owners[engines.emplace_back(shard.node)] = index;
        }
        for (const LiveNode::Host& host : nodes[index].hosts) {
            owners[engines.emplace_back(host.node)] = index;
        }
    }
    const std::vector<PortReading> ports = driver.read_ports(ends);
    std::vector<NodeReading> readings;
    for (auto next = ports.begin(); const LiveNode& node : nodes) {
        NodeReading& reading = readings.emplace_back(NodeReading{{.name = node.name}});
        for (const LiveNode::Port& port : node.ports) {
            const PortReading& link = reading.links.emplace_back(*next++);
            reading.ports.push_back({port.name, 0, link.counters, link.nic});
        }
        if (node.hosts.empty()) {
            reading.switch_snapshot.emplace();
        } else {
            reading.rnic_snapshot.emplace();
            reading.buffer_drops.resize(node.ports.size());
        }
    }
    driver.call_each(engines, [&](NodeId engine, Time now) {
        const LiveNode& node = nodes[owners.at(engine)];
        NodeReading& reading = readings[owners.at(engine)];
        reading.taken = now;
        if (!node.hosts.empty()) {
            const LiveNode::Host& host = *std::ranges::find(node.hosts, engine, &LiveNode::Host::node);
            const workload::HostSnapshot snapshot = host.engine->snapshot(workload::Detail::totals);
            reading.rnic_snapshot->merge(snapshot);
            reading.ports[host.port].count(snapshot.counters);
            reading.buffer_drops[host.port] += snapshot.drops.buffer_full;
        } else {
            switching::Shard& shard = *std::ranges::find(node.shards, engine, &LiveNode::Shard::node)->engine;
            // It counts its time paused up to the last time that it was told.
            shard.advance(now);
            reading.switch_snapshot->merge(shard.snapshot());
        }
    });
    return readings;
}

}  // namespace spindrift::apps
