// What the egress stage tells of itself. None of it is on the packet path.
#include "switch/queueing/egress.hpp"

namespace spindrift::switching {

void Egress::list_hot(HotLines& hot) const {
    hot.add_bytes(landing_.data(), sizeof(Packet));
    if (!hot.add_elements(std::span{outlets_}.first(lines_.size()))) {
        return;
    }
    for (std::size_t port = 0; port < lines_.size(); ++port) {
        for (const Queue& queue : queues_[port]) {
            if (queue.tx_packets > 0) {
                hot.add(queue);
                hot.add_front(queue.packets);
            }
        }
    }
    accounts_.list_hot(hot);
}

std::size_t Egress::queued_packets() const {
    std::size_t count = 0;
    for (std::size_t outlet = 0; outlet < outlets_.size(); ++outlet) {
        for (PrioritySet rest = outlets_[outlet].occupied; rest != 0; rest &= rest - 1) {
            count += queues_[outlet][std::countr_zero(rest)].packets.size();
        }
    }
    return count;
}

PortProbe Egress::probe(Time now, PortId port) const {
    const FlowControl& control = flow_control_[port];
    PortProbe probe{control.frames_sent() * sizeof(wire::PfcFrame), 0, control.time_paused(now),
                    control.frames_sent()};
    for (const Queue& queue : queues_[port]) {
        probe.tx_bytes += queue.tx_bytes;
        probe.tx_packets += queue.tx_packets;
        probe.queued_bytes += queue.bytes;
    }
    return probe;
}

PriorityProbe Egress::probe_priorities(Time now, PortId port) const {
    PriorityProbe probe{outlets_[port].occupied & ~flow_control_[port].paused_at(now)};
    std::ranges::transform(queues_[port], probe.turns.begin(), &Queue::tx_packets);
    return probe;
}

PortSnapshot Egress::report(Time now, PortId port) const {
    PortSnapshot snapshot;
    flow_control_[port].report_sent(snapshot);
    // Every lane obeys the same pauses.
    if (context_.ports[port].shard == context_.shard) {
        flow_control_[port].report_received(now, snapshot);
    }
    PortCounters& total = snapshot.counters;
    total.tx_packets = total.pause_frames;
    total.tx_bytes = total.pause_frames * sizeof(wire::PfcFrame);
    total.peak_queue_bytes = std::max(outlets_[port].joint_peak_bytes, probe(now, port).queued_bytes);
    for (std::size_t index = 0; index < priority_count; ++index) {
        const Queue& queue = queues_[port][index];
        QueueCounters& counters = snapshot.priorities[index];
        counters.tx_packets = queue.tx_packets;
        counters.tx_bytes = queue.tx_bytes;
        counters.queued_bytes = queue.bytes;
        counters.peak_bytes = std::max(queue.peak_bytes, queue.bytes);
        counters.buffer_full = congestion_[port][index].buffer_full;
        counters.ecn_marked = congestion_[port][index].ecn_marked;
        if (const auto priority = static_cast<Priority>(index); is_protected(priority)) {
            accounts_.report(port, priority, counters);
        }
        total.tx_packets += counters.tx_packets;
        total.tx_bytes += counters.tx_bytes;
        total.ecn_marked += counters.ecn_marked;
        total.peak_queue_bytes = std::max(total.peak_queue_bytes, counters.peak_bytes);
    }
    return snapshot;
}

void Egress::report(Time now, Snapshot& snapshot) const {
    Counters& total = snapshot.counters;
    total.peak_buffer_bytes = buffer_.peak_bytes();
    total.pause_threshold_bytes = lossless_ != 0 ? accounts_.highest_threshold() : 0;
    snapshot.ports.resize(context_.ports.size());
    for (std::size_t id = 0; id < snapshot.ports.size(); ++id) {
        if (!context_.ports[id].is_here) {
            continue;
        }
        const PortSnapshot& port = snapshot.ports[id] = report(now, static_cast<PortId>(id));
        total.tx_packets += port.counters.tx_packets;
        total.tx_bytes += port.counters.tx_bytes;
        total.ecn_marked += port.counters.ecn_marked;
        total.pause_frames += port.counters.pause_frames;
        total.pause_frames_received += port.counters.pause_frames_received;
        total.paused_ns += port.counters.paused_ns;
        total.watchdog_trips += port.counters.watchdog_trips;
        for (const QueueCounters& queue : port.priorities) {
            total.peak_ingress_bytes = std::max(total.peak_ingress_bytes, queue.peak_ingress_bytes);
        }
    }
}

}  // namespace spindrift::switching
