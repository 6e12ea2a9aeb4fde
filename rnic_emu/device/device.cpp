#include "rnic_emu/device/device.hpp"

#include "common/net/packet_trace.hpp"
#include "rnic_emu/transport/completer.hpp"
#include "rnic_emu/transport/early_requests.hpp"
#include "rnic_emu/transport/early_responses.hpp"

namespace spindrift::rnic {

Device::Device(const Settings& settings, const PortSettings& port, std::span<const TrafficClass> classes,
               PacketPool& pool, const Environment& environment)
    : Engine(1),
      Objects(*this, settings, port, classes, pool, environment),
      loopback_(port.mac, pool),
      ingress_(nic_, lossless_priorities(classes), cm_, host_frames_) {}

void Device::receive(Time now, PortId /*port*/, std::span<Packet> burst) {
    nic_.transport.now = now;
    ingress_.receive(burst);
    wake(0);
}

void Device::receive_cm(Time now, const wire::IpAddress& source, const wire::IpAddress& destination,
                        const wire::CmMessage& message) {
    nic_.transport.now = now;
    cm_.receive(source, destination, message);
}

std::size_t Device::transmit(Time now, PortId /*port*/, std::span<Packet> room) {
    nic_.transport.now = last_transmit_ = now;
    const std::size_t count = nic_.egress.next_departure() <= now ? nic_.egress.transmit(room) : 0;
    nic_.fail_overrun_qps();
    if (ingress_.trace != nullptr) [[unlikely]] {
        for (const Packet packet : room.first(count)) {
            ingress_.trace->on_sent(now, 0, packet, true);
        }
    }
    return nic_.port.talks_to_itself() ? loopback_.hold_back(room.first(count)) : count;
}

Time Device::next_departure(PortId /*port*/) const {
    return nic_.egress.next_departure();
}

void Device::advance(Time now) {
    nic_.transport.now = now;
    if (next_deadline() > now) {
        return;
    }
    for (std::array<Packet, max_burst> room; has_own_frames();) {
        ingress_.receive(loopback_.take(room));
    }
    ingress_.advance();
    while (const auto slot = nic_.transport.timers.pop_expired(now)) {
        expire(nic_.qps.in_slot(*slot));
    }
    while (const auto wait = nic_.transport.recovery.pop_ended_wait(now)) {
        const auto [slot, gap] = *wait;
        QueuePair& qp = nic_.qps.in_slot(slot);
        nic_.transport.recovery.of(qp).on_waited({qp, gap});
        (gap == recovery::Gap::requests ? recovery::wait_or_report : recovery::wait_or_refetch)(
            nic_.transport, qp);
        nic_.egress.schedule(qp);
    }
    nic_.port.interface().advance(now);
    nic_.egress.resume_after_resolution();
    cm_.advance(now);
    wake(0);
}

void Device::expire(QueuePair& qp) {
    const bool is_port_stalled =
        next_departure(0) < now() &&
        std::max(next_departure(0), last_transmit_) + qp.attributes.ack_timeout <= now();
    if (expire_timer(nic_.transport, qp, is_port_stalled || qp.waits_for_neighbour) && !qp.is_datagram()) {
        nic_.egress.feedback().on_lost(qp, congestion::Lost::Cause::timeout);
    }
    if (qp.requester.retries == 2) {
        nic_.port.doubt(now(), qp.attributes.peer);
    }
    // A QP that waits for its next hop asks again, and goes on using up its retries.
    qp.waits_for_neighbour = false;
    nic_.egress.schedule(qp);
}

Time Device::next_deadline() const {
    return std::min({nic_.transport.timers.next_deadline(), nic_.transport.recovery.next_deadline(),
                     nic_.port.interface().next_deadline(), cm_.next_deadline(),
                     has_own_frames() ? now() : Time::never(), ingress_.next_deadline()});
}

void Device::set_link(Time now, PortId /*port*/, bool up) {
    nic_.transport.now = now;
    if (up) {
        nic_.port.interface().neighbours().restart_requests(now);
    } else {
        nic_.egress.pauses().clear(now);
    }
    wake(0);
}

void Device::set_rate(PortId /*port*/, std::optional<Rate> rate) {
    nic_.egress.set_rate(rate);
}

void Device::set_speed(PortId /*port*/, Rate speed) {
    nic_.port.set_speed(speed);
    nic_.egress.follow_speed(nic_.settings);
}

void Device::list_hot(HotLines& hot) const {
    Engine::list_hot(hot);
    hot.add_line(&loopback_);
    cm_.list_hot(hot);
    hot.add(ingress_, last_transmit_, nic_.qps);
    nic_.port.list_hot(hot);
    nic_.transport.list_hot(hot);
    nic_.egress.list_hot(hot);
    ingress_.list_hot(hot);
    Objects::list_hot(hot);
}

Duration Device::time_paused(Time now) const {
    Duration total;
    for (Priority priority = 0; priority < priority_count; ++priority) {
        total += nic_.egress.pauses().time_paused(now, priority);
    }
    return total;
}

bool Device::awaits_answer() const {
    bool awaits = false;
    nic_.qps.for_each([&](const QueuePair& qp) {
        awaits |= qp.state == QpState::ready_to_send && qp.requester.awaits_answer();
    });
    return awaits;
}

Counters Device::counters() const {
    Counters counters = nic_.transport.counters;
    nic_.transport.recovery.report(counters);
    // Every lane obeys the same pauses.
    if (nic_.environment.lane == 0) {
        counters.paused_ns = time_paused(now()).nanoseconds();
        counters.watchdog_trips = nic_.egress.pauses().watchdog_trips(now());
    }
    return counters;
}

Counts Device::scheme_counts() const {
    Counts counts = nic_.egress.scheme_counts();
    merge_counts(counts, nic_.transport.recovery.scheme_counts());
    return counts;
}

}  // namespace spindrift::rnic
