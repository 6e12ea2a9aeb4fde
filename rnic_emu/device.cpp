// The device's life, its timers and its side of the port.
#include "rnic_emu/device.hpp"

#include "common/wire/icrc.hpp"
#include "rnic_emu/recovery/early_requests.hpp"
#include "rnic_emu/transport/completer.hpp"

namespace spindrift::rnic {

Device::Device(const Settings& settings, const PortSettings& port, std::span<const TrafficClass> classes,
               PacketPool& pool, const Environment& environment)
    : Engine(1),
      settings_(settings),
      environment_(environment),
      pool_(pool),
      port_(port, PriorityMap{classes}, pool, drops_),
      transport_(settings, port.nominal_rate(), classes, environment.seed, pool),
      qps_(environment.seed),
      egress_(settings, environment, lossless_priorities(classes), transport_, qps_, port_, pool, drops_),
      cm_(*this) {
    if (settings.host_rate || transport_.recovery.chip() != nullptr) {
        receive_buffer_ = std::make_unique<ReceiveBuffer>(settings, environment, lossless_priorities(classes),
                                                          port_, egress_.pause_sender(), pool, drops_);
    }
}

Device::~Device() {
    while (!own_frames_.empty()) {
        pool_.release(own_frames_.pop_front());
    }
}

std::size_t Device::transmit(Time now, PortId /*port*/, std::span<Packet> room) {
    transport_.now = last_transmit_ = now;
    const std::size_t count = egress_.next_departure() <= now ? egress_.transmit(room) : 0;
    fail_overrun_qps();
    return port_.talks_to_itself() ? hold_back_own_frames(room.first(count)) : count;
}

Time Device::next_departure(PortId /*port*/) const {
    return egress_.next_departure();
}

void Device::advance(Time now) {
    transport_.now = now;
    if (next_deadline() > now) {
        return;
    }
    receive_own_frames();
    if (receive_buffer_) {
        drain_receive_buffer();
    }
    while (const auto slot = transport_.timers.pop_expired(now)) {
        QueuePair& qp = qps_.in_slot(*slot);
        const bool is_port_stalled =
            next_departure(0) < now &&
            std::max(next_departure(0), last_transmit_) + qp.attributes.ack_timeout <= now;
        expire_timer(transport_, qp, is_port_stalled || qp.waits_for_neighbour);
        if (qp.requester.retries == 2) {
            port_.doubt(now, qp.attributes.peer);
        }
        // A QP that waits for its next hop asks again, and goes on using up its retries.
        qp.waits_for_neighbour = false;
        egress_.schedule(qp);
    }
    while (const auto slot = transport_.recovery.waits().pop_expired(now)) {
        recovery::end_wait(transport_, qps_.in_slot(*slot));
        egress_.schedule(qps_.in_slot(*slot));
    }
    port_.interface().advance(now);
    egress_.resume_after_resolution();
    cm_.advance(now);
    wake(0);
}

Time Device::next_deadline() const {
    return std::min({transport_.timers.next_deadline(), transport_.recovery.waits().next_deadline(),
                     port_.interface().next_deadline(), cm_.next_deadline(),
                     own_frames_.empty() ? Time::never() : now(),
                     receive_buffer_ ? receive_buffer_->next_departure() : Time::never()});
}

void Device::set_link(Time now, PortId /*port*/, bool up) {
    transport_.now = now;
    if (up) {
        port_.interface().neighbours().restart_requests(now);
    } else {
        egress_.pauses().clear(now);
    }
    wake(0);
}

void Device::set_rate(PortId /*port*/, std::optional<Rate> rate) {
    egress_.set_rate(rate);
}

Duration Device::time_paused(Time now) const {
    Duration total;
    for (Priority priority = 0; priority < priority_count; ++priority) {
        total += egress_.pauses().time_paused(now, priority);
    }
    return total;
}

bool Device::awaits_answer() const {
    bool awaits = false;
    qps_.for_each([&](const QueuePair& qp) {
        awaits |= qp.state == QpState::ready_to_send && qp.requester.awaited > qp.requester.acknowledged;
    });
    return awaits;
}

Counters Device::counters() const {
    Counters counters = transport_.counters;
    transport_.recovery.report(counters);
    counters.paused_ns = time_paused(now()).nanoseconds();
    counters.watchdog_trips = egress_.pauses().watchdog_trips(now());
    return counters;
}

void Device::send_cm_message(const Path& path, const wire::CmMessage& message) {
    constexpr std::uint32_t body_length = sizeof(wire::Deth) + wire::mad_length;
    const auto addressing = port_.addressing(path);
    if (!addressing) {
        return;
    }
    if (environment_.cm_carrier != nullptr) {
        environment_.cm_carrier->carry(addressing->source, path.destination, message);
        return;
    }
    const wire::RocePath headers{*addressing};
    const Packet packet = pool_.allocate(headers.frame_length(body_length));
    if (!packet) {
        return;
    }
    const auto bth = wire::Bth::make(wire::Opcode::ud_send_only, wire::management_qpn, management_psn_);
    management_psn_ += 1;
    const wire::Frame frame = headers.stamp(packet.data(), bth, body_length);
    frame.extension<wire::Deth>() = {wire::Be32{wire::management_queue_key},
                                     wire::Be32{wire::management_qpn}};
    wire::encode(message, std::span<std::byte, wire::mad_length>{frame.payload(), wire::mad_length});
    wire::write_icrc(frame);
    port_.send(now(), packet, path.destination, addressing->pcp);
    wake(0);
}

}  // namespace spindrift::rnic
