#include "rnic_emu/egress.hpp"

#include "common/wire/icrc.hpp"
#include "rnic_emu/transport/datagrams.hpp"
#include "rnic_emu/transport/requester.hpp"
#include "rnic_emu/transport/responses.hpp"

namespace spindrift::rnic {
namespace {

bool can_send_data(Transport& transport, const QueuePair& qp) {
    return can_send_request(transport, qp) || can_send_response(qp);
}

Rate pause_rate(const Port& port) {
    return port.settings().line_rate().value_or(LinkProperties::nominal_pause_rate);
}

}  // namespace

Egress::Egress(const Settings& settings, const Environment& environment, PrioritySet lossless,
               Transport& transport, const QpTable& qps, Port& port, PacketPool& pool, Drops& drops)
    : transport_(transport),
      qps_(qps),
      port_(port),
      pool_(pool),
      drops_(drops),
      pause_sender_(pause_rate(port)),
      pacer_(settings, port.settings().nominal_rate(), environment.shaper_slack),
      writer_(pool, Shaper{port.settings().rate, environment.shaper_slack}, environment.elides_payloads),
      pauses_(pause_rate(port), settings.pfc.enabled ? lossless : 0,
              Watchdog::of(settings.pfc.watchdog, pause_rate(port))),
      arbiter_(settings.priority_weights),
      ack_dscp_(settings.ack_dscp),
      tenants_(settings.tenants),
      scheduler_(scheduler::Schemes::make(settings.scheduler, settings.schedulers, tenants_,
                                          environment.shaper_slack)) {}

void Egress::set_rate(std::optional<Rate> rate) {
    writer_.shaper().set_rate(rate);
    pauses_.set_rate(rate.value_or(pause_rate(port_)));
    pause_sender_.set_rate(rate.value_or(pause_rate(port_)));
}

void Egress::schedule(QueuePair& qp) {
    if (qp.waits_for_neighbour) [[unlikely]] {
        return;
    }
    if (!qp.is_in_ack_queue && can_send_ack(transport_, qp)) {
        qp.is_in_ack_queue = true;
        lanes_[ack_priority(qp)].acks.push_back(qp.qpn);
        busy_lanes_ |= 1U << ack_priority(qp);
    }
    if (!qp.recovery.repairs.empty() && !qp.is_in_repair_queue && !qp.waits_for_pacer) [[unlikely]] {
        qp.is_in_repair_queue = true;
        lanes_[qp.priority].repairs.push_back(qp.qpn);
        busy_lanes_ |= 1U << qp.priority;
    }
    if (!qp.is_scheduled && !qp.waits_for_pacer && can_send_data(transport_, qp)) {
        qp.is_scheduled = true;
        std::visit([&](auto& scheduler) { scheduler.add(transport_.now, qp); }, scheduler_);
        busy_lanes_ |= 1U << qp.priority;
    }
}

void Egress::schedule_datagrams(QueuePair& qp) {
    if (!qp.is_scheduled && !qp.datagrams->unsent.empty() &&
        qp.priority != qp.datagrams->unsent.front().addressing.pcp) {
        forget(qp);
        qp.priority = qp.datagrams->unsent.front().addressing.pcp;
    }
    schedule(qp);
}

void Egress::forget(const QueuePair& qp) {
    pacer_.forget(qp);
    std::visit([&](auto& scheduler) { scheduler.forget(qp); }, scheduler_);
}

void Egress::set_share(QueuePair& qp, const Share& share) {
    if (std::visit([&](auto& scheduler) { return scheduler.forget(qp); }, scheduler_)) {
        qp.is_scheduled = false;
    }
    qp.share = share;
    schedule(qp);
}

Refusal Egress::set_tenant(const TenantSettings& tenant) {
    Refusal refusal = tenants_.set(tenant);
    if (!refusal) {
        std::visit([&](auto& scheduler) { scheduler.reread_tenants(transport_.now); }, scheduler_);
    }
    return refusal;
}

std::size_t Egress::transmit(std::span<Packet> room) {
    const Time now = transport_.now;
    while (pacer_.next_due() <= now) {
        if (const auto slot = pacer_.pop_due(now)) {
            qps_.in_slot(*slot).waits_for_pacer = false;
            schedule(qps_.in_slot(*slot));
        }
    }
    writer_.begin(now, room);
    if (pause_sender_.next_departure() <= now && writer_.has_room()) [[unlikely]] {
        send_pause();
    }
    std::visit([&](auto& scheduler) { fill_burst(scheduler); }, scheduler_);

    const std::size_t count = writer_.finish();
    for (const auto& [qp, psn, is_response] : writer_.failures()) {
        if (is_response) {
            transport_.fail_responder(*qp, wire::Syndrome::remote_operational_error, psn);
        } else {
            fail_request(transport_, *qp, psn);
        }
        schedule(*qp);
    }
    for (QueuePair* qp : datagram_senders_) {
        retire_datagrams(transport_, *qp);
    }
    datagram_senders_.clear();
    transport_.counters.tx_packets += count;
    for (const Packet packet : room.first(count)) {
        transport_.counters.tx_bytes += packet.length();
    }
    return count;
}

template <typename Scheduler>
void Egress::fill_burst(Scheduler& scheduler) {
    if (scheduler.next_due() <= transport_.now) [[unlikely]] {
        busy_lanes_ |= scheduler.release(transport_.now);
    }
    const PrioritySet paused = pauses_.paused(transport_.now);
    for (PrioritySet ready = 0;
         writer_.has_room() && (ready = (busy_lanes_ | port_.priorities_with_frames()) & ~paused) != 0;) {
        const Priority priority = arbiter_.next(ready);
        ++turns_[priority];
        const std::size_t before = writer_.count();
        while (serve(scheduler, priority) && writer_.has_room() && !arbiter_.is_weighted(priority)) {
        }
        if (arbiter_.is_weighted(priority) && writer_.count() > before) [[unlikely]] {
            arbiter_.charge(priority, writer_.last().length());
        }
    }
}

template <typename Scheduler>
inline bool Egress::serve(Scheduler& scheduler, Priority priority) {
    if ((port_.priorities_with_frames() >> priority & 1) != 0) [[unlikely]] {
        writer_.add(port_.take_frame(priority));
        return true;
    }
    Lane& lane = lanes_[priority];
    if (!lane.acks.empty()) {
        serve_ack(lane);
    } else if (!lane.repairs.empty()) [[unlikely]] {
        serve_repair(lane);
    } else if (scheduler.has_ready(priority)) {
        serve_data(scheduler, priority);
    }
    const bool is_busy = !lane.acks.empty() || !lane.repairs.empty() || scheduler.has_ready(priority);
    busy_lanes_ &= ~(is_busy ? 0U : 1U << priority);
    return is_busy;
}

inline void Egress::serve_ack(Lane& lane) {
    QueuePair* qp = qps_.find(lane.acks.pop_front());
    if (qp == nullptr) {
        return;
    }
    qp->is_in_ack_queue = false;
    if (can_send_ack(transport_, *qp) && has_next_hop(*qp)) {
        const std::size_t before = writer_.count();
        send_ack(transport_, *qp, writer_);
        if (has_ack_class(*qp) && writer_.count() > before) {
            qp->path.reclassify(writer_.last().data(), wire::traffic_class(*ack_dscp_, wire::Ecn::not_ect),
                                ack_priority(*qp));
        }
        pay_for_misses(*qp);
        schedule(*qp);
    }
}

void Egress::serve_repair(Lane& lane) {
    QueuePair* qp = qps_.find(lane.repairs.pop_front());
    if (qp == nullptr) {
        return;
    }
    qp->is_in_repair_queue = false;
    if (qp->recovery.repairs.empty() || !has_next_hop(*qp) ||
        (qp->is_paced && !pacer_.admits(transport_.now, *qp))) {
        return;
    }
    const std::size_t before = writer_.count();
    const std::uint32_t cost_before = writer_.cost();
    recovery::send_repair(transport_, *qp, writer_);
    std::visit([&](auto& scheduler) { scheduler.charge(transport_.now, *qp, writer_.cost() - cost_before); },
               scheduler_);
    if (qp->is_paced && writer_.count() > before) {
        pacer_.charge(*qp, writer_.last().length());
    }
    pay_for_misses(*qp);
    schedule(*qp);
}

template <typename Scheduler>
inline void Egress::serve_data(Scheduler& scheduler, Priority priority) {
    const scheduler::Turn turn = scheduler.next(priority);
    QueuePair* qp = qps_.find(turn.qpn);
    if (qp == nullptr || !qp->is_scheduled || qp->priority != priority) [[unlikely]] {
        scheduler.skip(priority);
        return;
    }
    if (prefetcher_.is_needed()) {
        prefetcher_.on_turn(*qp);
    }
    if (qp->is_datagram) [[unlikely]] {
        serve_datagram(scheduler, *qp);
        return;
    }
    const bool has_request = can_send_request(transport_, *qp);
    const bool has_response = can_send_response(*qp);
    if (!(has_request || has_response) || !has_next_hop(*qp) ||
        (qp->is_paced && !pacer_.admits(transport_.now, *qp))) [[unlikely]] {
        qp->is_scheduled = false;
        scheduler.skip(priority);
        return;
    }
    const std::size_t before = writer_.count();
    const std::uint32_t cost_before = writer_.cost();
    if (has_response && (qp->responds_next || !has_request)) {
        send_response(transport_, *qp, writer_);
        qp->responds_next = false;
        schedule(*qp);  // An ACK may have waited behind it.
    } else {
        send_request(transport_, *qp, writer_);
        qp->responds_next = true;
        if (turn.bytes > 0 && !has_response && !qp->is_paced && !arbiter_.is_weighted(priority) &&
            transport_.recovery.chip() == nullptr) {
            while (writer_.has_room() && writer_.cost() - cost_before < turn.bytes &&
                   can_send_request(transport_, *qp)) {
                send_request(transport_, *qp, writer_);
            }
        }
    }
    if (qp->is_paced && writer_.count() > before) {
        pacer_.charge(*qp, writer_.last().length());
    }
    pay_for_misses(*qp);
    qp->is_scheduled = can_send_data(transport_, *qp);
    scheduler.served(transport_.now, *qp, writer_.cost() - cost_before, qp->is_scheduled);
}

template <typename Scheduler>
void Egress::serve_datagram(Scheduler& scheduler, QueuePair& qp) {
    constexpr Duration patience = seconds(1);
    DatagramState& state = *qp.datagrams;
    const auto can_send = [&] {
        return can_send_request(transport_, qp) && state.unsent.front().addressing.pcp == qp.priority;
    };
    const std::uint32_t cost_before = writer_.cost();
    if (can_send()) {
        qp.path = wire::RocePath{state.unsent.front().addressing};
        qp.attributes.peer = state.unsent.front().addressing.destination;
        qp.neighbour_epoch = 0;
        if (state.unsent.front().is_oversized) {
            ++drops_.oversized_datagram;
            drop_datagram(qp);
        } else if (state.waiting_since <= transport_.now &&
                   transport_.now - state.waiting_since >= patience &&
                   !port_.resolve(transport_.now, qp.attributes.peer)) {
            state.waiting_since = Time::never();
            ++drops_.no_neighbour;
            drop_datagram(qp);
        } else if (has_next_hop(qp)) {
            state.waiting_since = Time::never();
            send_datagram(transport_, qp, writer_);
        } else {
            state.waiting_since = std::min(state.waiting_since, transport_.now);
        }
        datagram_senders_.push_back(&qp);
    }
    qp.is_scheduled = !qp.waits_for_neighbour && can_send();
    scheduler.served(transport_.now, qp, writer_.cost() - cost_before, qp.is_scheduled);
    schedule_datagrams(qp);
}

inline void Egress::pay_for_misses(const QueuePair& qp) {
    if (recovery::ChipMemory* chip = transport_.recovery.chip()) [[unlikely]] {
        chip->touch(qp.slot(), recovery::Pipeline::transmit);
        writer_.shaper().stall(transport_.now, chip->take_stall(recovery::Pipeline::transmit));
    }
}

void Egress::send_pause() {
    if (const Packet packet = pool_.allocate(sizeof(wire::PfcFrame))) {
        wire::store(packet.data(), pause_sender_.take(transport_.now, port_.settings().mac));
        writer_.add(packet);
        ++transport_.counters.pause_frames;
    }
}

void Egress::send_cnp(QueuePair& qp) {
    constexpr std::uint32_t body_length = wire::traits(wire::Opcode::cnp).extension_length;
    const Packet packet = has_next_hop(qp) ? pool_.allocate(qp.path.frame_length(body_length)) : Packet{};
    if (!packet) {
        return;
    }
    const wire::Frame frame =
        qp.path.stamp(packet.data(), wire::Bth::make_cnp(qp.attributes.remote_qpn), body_length);
    const Priority priority = port_.priorities().of(wire::cnp_dscp, true);
    qp.path.reclassify(frame.data, wire::traffic_class(wire::cnp_dscp, wire::Ecn::ect0), priority);
    std::memset(frame.data + frame.extension_offset(), 0, body_length);
    wire::write_icrc(frame);
    port_.enqueue(packet, priority);
    ++transport_.counters.cnps_sent;
}

inline bool Egress::has_next_hop(QueuePair& qp) {
    if (qp.neighbour_epoch == port_.neighbour_epoch()) [[likely]] {
        return true;
    }
    if (const auto mac = port_.resolve(transport_.now, qp.attributes.peer)) {
        qp.path.set_destination_mac(*mac);
        qp.neighbour_epoch = port_.neighbour_epoch();
        return true;
    }
    if (!qp.waits_for_neighbour) {
        qp.waits_for_neighbour = true;
        waiting_for_neighbour_.push_back(qp.qpn);
    }
    return false;
}

void Egress::resume_after_resolution() {
    if (neighbour_epoch_ == port_.neighbour_epoch()) {
        return;
    }
    neighbour_epoch_ = port_.neighbour_epoch();
    for (const Qpn qpn : waiting_for_neighbour_) {
        if (QueuePair* qp = qps_.find(qpn)) {
            qp->waits_for_neighbour = false;
            schedule(*qp);
        }
    }
    waiting_for_neighbour_.clear();
}

}  // namespace spindrift::rnic
