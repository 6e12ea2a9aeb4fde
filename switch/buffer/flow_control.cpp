#include "switch/buffer/flow_control.hpp"

#include "switch/buffer/plan.hpp"

namespace spindrift::switching {

FlowControl::FlowControl(const PortSettings& port, PrioritySet lossless, const PfcSettings& pfc)
    : can_pause_(port.link.pauses != Pauses::none),
      sender_(pause_rate(port)),
      pauses_(pause_rate(port), lossless, Watchdog::of(pfc.watchdog, pause_rate(port))),
      watchdog_(pfc.watchdog) {}

void FlowControl::receive(Time now, const wire::PfcFrame& frame) {
    received_.add(frame);
    if (is_up_) {
        pauses_.obey(now, frame);
    }
}

void FlowControl::pause(Priority priority) {
    if (sender_.is_pausing(priority)) {
        sender_.repeat();
    } else {
        sender_.pause(priority);
    }
}

Packet FlowControl::take_frame(Time now, const wire::MacAddress& source, PacketPool& pool) {
    const Packet packet = pool.allocate(sizeof(wire::PfcFrame));
    if (packet) {
        const wire::PfcFrame frame = sender_.take(now, source);
        sent_.add(frame);
        wire::store(packet.data(), frame);
    }
    return packet;
}

void FlowControl::set_link(Time now, bool up) {
    // Both ends forget their pauses when the link goes.
    is_up_ = up;
    pauses_.clear(now);
    sender_.repeat();
}

void FlowControl::set_rate(Rate rate) {
    pauses_.set_rate(rate);
    sender_.set_rate(rate);
}

Duration FlowControl::time_paused(Time now) const {
    Duration total;
    for (std::size_t priority = 0; priority < priority_count; ++priority) {
        total += pauses_.time_paused(now, static_cast<Priority>(priority));
    }
    return total;
}

void FlowControl::report_sent(PortSnapshot& port) const {
    port.counters.pause_frames = sent_.frames;
    for (std::size_t priority = 0; priority < priority_count; ++priority) {
        port.priorities[priority].pause_frames = sent_.naming[priority];
    }
}

void FlowControl::report_received(Time now, PortSnapshot& port) const {
    port.counters.pause_frames_received = received_.frames;
    for (std::size_t priority = 0; priority < priority_count; ++priority) {
        QueueCounters& queue = port.priorities[priority];
        queue.pause_frames_received = received_.naming[priority];
        queue.paused_ns = pauses_.time_paused(now, static_cast<Priority>(priority)).nanoseconds();
        queue.watchdog_trips = pauses_.watchdog_trips(now, 1U << priority);
        port.counters.paused_ns += queue.paused_ns;
        port.counters.watchdog_trips += queue.watchdog_trips;
    }
}

void FlowControl::Tally::add(const wire::PfcFrame& frame) {
    ++frames;
    for (std::size_t priority = 0; priority < priority_count; ++priority) {
        naming[priority] += frame.names(priority) ? 1 : 0;
    }
}

}  // namespace spindrift::switching
