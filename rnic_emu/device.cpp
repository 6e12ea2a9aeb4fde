// The device's life and its timers.
#include "rnic_emu/device.hpp"

#include "rnic_emu/transport/completer.hpp"

namespace spindrift::rnic {

Device::Device(const Settings& settings, const PortSettings& port, std::span<const TrafficClass> classes,
               PacketPool& pool, const Environment& environment)
    : Engine(1),
      settings_(settings),
      environment_(environment),
      pool_(pool),
      port_(port, PriorityMap{classes}, pool, drops_),
      writer_(pool, Shaper{port.rate, environment.shaper_slack}, environment.elides_payloads),
      cm_(*this) {
    transport_.window = settings.window == 0 ? Psn::half_space : settings.window;
    transport_.ack_every = settings.ack_every;
}

void Device::advance(Time now) {
    transport_.now = now;
    if (next_deadline() > now) {
        return;
    }
    while (const auto slot = transport_.timers.pop_expired(now)) {
        QueuePair& qp = *qps_.find(*slot);
        const bool is_port_stalled =
            next_departure(0) < now &&
            std::max(next_departure(0), last_transmit_) + qp.attributes.ack_timeout <= now;
        expire_timer(transport_, qp, is_port_stalled || qp.waits_for_neighbour);
        if (qp.requester.retries == 2) {
            port_.doubt(now, qp.attributes.peer);
        }
        // A QP that waits for its next hop asks again, and goes on using up its retries.
        qp.waits_for_neighbour = false;
        schedule(qp);
    }
    port_.interface().advance(now);
    resume_after_resolution();
    cm_.advance(now);
    wake(0);
}

Time Device::next_deadline() const {
    return std::min(
        {transport_.timers.next_deadline(), port_.interface().next_deadline(), cm_.next_deadline()});
}

void Device::set_link(Time now, PortId /*port*/, bool up) {
    transport_.now = now;
    if (up) {
        port_.interface().neighbours().restart_requests(now);
        wake(0);
    }
}

}  // namespace spindrift::rnic
