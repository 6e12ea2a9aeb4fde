#include "rnic_emu/port/egress.hpp"

#include "common/wire/icrc.hpp"
#include "rnic_emu/port/lane_shares.hpp"
#include "rnic_emu/transport/datagrams.hpp"
#include "rnic_emu/transport/requester.hpp"
#include "rnic_emu/transport/responses.hpp"

namespace spindrift::rnic {
namespace {

bool may_respond(const QueuePair& qp) {
    return can_send_response(qp) && !qp.is_window_full;
}

bool can_send_data(Transport& transport, const QueuePair& qp) {
    return can_send_request(transport, qp) || may_respond(qp);
}

/// A response of XRC differs from RC's in its opcode alone.
void put_in_family(const QueuePair& qp, Packet response) {
    wire::Bth& bth = qp.path.view(response.data(), response.length()).bth();
    bth.opcode = wire::in_family(qp.family(), bth.opcode);
}

Rate pause_rate(const Port& port) {
    return port.settings().link.pause_rate(port.settings().rate);
}

}  // namespace

Egress::Egress(const Settings& settings, const Environment& environment,
               std::span<const TrafficClass> classes, Transport& transport, const QpTable& qps, Port& port,
               PacketPool& pool, Drops& drops)
    : transport_(transport),
      qps_(qps),
      port_(port),
      pool_(pool),
      drops_(drops),
      pause_sender_(pause_rate(port)),
      regulator_(settings, classes, port.settings().nominal_rate(), environment.shaper_slack),
      writer_(pool, Shaper{port.settings().link.shaping(port.settings().rate, environment.shaper_slack)},
              environment.elides_payloads),
      pauses_(pause_rate(port), settings.pfc.enabled ? lossless_priorities(classes) : 0,
              Watchdog::of(settings.pfc.watchdog, pause_rate(port))),
      arbiter_(settings.priority_weights),
      tenants_(settings.tenants),
      lane_shares_(environment.siblings != nullptr ? std::make_unique<LaneShares>(settings, environment)
                                                   : nullptr),
      scheduler_(scheduler::kinds()[settings.scheduler].make(
          settings.schemes, {lane_shares_ ? lane_shares_->tenants() : tenants_, environment.shaper_slack})),
      rate_(port.settings().rate),
      slack_(environment.shaper_slack),
      feedback_(settings, classes, environment.seed + environment.lane, transport, regulator_) {}

Egress::~Egress() = default;

void Egress::set_rate(std::optional<Rate> rate) {
    const LinkProperties& link = port_.settings().link;
    const Rate quanta_rate = link.pause_rate(rate ? rate : port_.settings().rate);
    writer_.shaper().set(link.shaping(rate_ = rate, slack_));
    pauses_.set_rate(quanta_rate);
    pause_sender_.set_rate(quanta_rate);
}

void Egress::follow_speed(const Settings& settings) {
    set_rate(rate_);
    pauses_.set_watchdog(Watchdog::of(settings.pfc.watchdog, pause_rate(port_)));
    regulator_.set_line_rate(settings, port_.settings().nominal_rate());
}

void Egress::weigh(Time now) {
    if (lane_shares_->weigh(now, qps_, tenants_, port_.settings().link.line_rate(rate_))) {
        scheduler_->reread_tenants(now);
    }
}

Claim Egress::claim(Time now) {
    if (lane_shares_->is_due(now)) [[unlikely]] {
        weigh(now);
    }
    const PrioritySet with_frames = port_.priorities_with_frames();
    const bool has_due_qps = std::min(regulator_.next_due(), scheduler_->next_due()) <= now;
    const PrioritySet ready =
        (busy_lanes_ | with_frames | (has_due_qps ? 1U << default_roce_priority : 0)) & ~pauses_.paused(now);
    std::size_t urgent = pause_sender_.next_departure() <= now ? 1 : 0;
    if (ready == 0) {
        return {.urgent_frames = static_cast<std::uint16_t>(urgent)};
    }
    const Priority priority = arbiter_.next(ready);
    urgent += (with_frames >> priority & 1) + lanes_[priority].acks.size();
    return {lane_shares_->weight(), arbiter_.rank(priority),
            static_cast<std::uint16_t>(std::min(urgent, max_burst))};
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
    if (!qp.recovery.repairs.empty() && !qp.is_in_repair_queue && qp.pacing != QueuePair::Pacing::waiting)
        [[unlikely]] {
        qp.is_in_repair_queue = true;
        lanes_[qp.priority].repairs.push_back(qp.qpn);
        busy_lanes_ |= 1U << qp.priority;
    }
    if (!qp.is_scheduled && qp.pacing != QueuePair::Pacing::waiting && can_send_data(transport_, qp)) {
        qp.is_scheduled = true;
        scheduler_->add(transport_.now, qp);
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
    regulator_.forget(qp);
    scheduler_->forget(qp);
}

Counts Egress::scheme_counts() const {
    Counts counts = regulator_.scheme_counts();
    merge_counts(counts, feedback_.scheme_counts());
    merge_counts(counts, scheduler_->counts());
    return counts;
}

void Egress::list_hot(HotLines& hot) const {
    hot.add_between(busy_lanes_, pause_sender_);
    writer_.list_hot(hot);
    hot.add_line(&pauses_);
    hot.add_line(&arbiter_);
    hot.add(turns_);
    for (std::size_t priority = 0; priority < priority_count; ++priority) {
        if (turns_[priority] > 0) {
            hot.add(lanes_[priority]);
            hot.add_front(lanes_[priority].acks);
        }
    }
    hot.add_between(scheduler_, datagram_senders_);
    scheduler_->list_hot(hot);
    regulator_.list_hot(hot);
}

void Egress::set_share(QueuePair& qp, const Share& share) {
    if (scheduler_->forget(qp)) {
        qp.is_scheduled = false;
    }
    qp.share = share;
    schedule(qp);
}

Refusal Egress::set_tenant(const TenantSettings& tenant) {
    Refusal refusal = tenants_.set(tenant);
    if (!refusal) {
        lane_shares_ ? weigh(transport_.now) : scheduler_->reread_tenants(transport_.now);
    }
    return refusal;
}

std::size_t Egress::transmit(std::span<Packet> room) {
    const Time now = transport_.now;
    while (regulator_.next_due() <= now) {
        if (const auto slot = regulator_.pop_due(now)) {
            QueuePair& qp = qps_.in_slot(*slot);
            qp.pacing = QueuePair::Pacing::paced;
            if (qp.attributes.has_receipts()) {
                feedback_.expire(qp);
            }
            schedule(qp);
        }
    }
    writer_.begin(now, room);
    if (pause_sender_.next_departure() <= now && writer_.has_room()) [[unlikely]] {
        send_pause();
    }
    fill_burst();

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
        if (!qp->is_datagram()) {
            schedule(*qp);
        }
    }
    datagram_senders_.clear();
    transport_.counters.tx_packets += count;
    for (const Packet packet : room.first(count)) {
        transport_.counters.tx_bytes += packet.length();
    }
    return count;
}

void Egress::fill_burst() {
    if (scheduler_->next_due() <= transport_.now) [[unlikely]] {
        busy_lanes_ |= scheduler_->release(transport_.now);
    }
    const PrioritySet paused = pauses_.paused(transport_.now);
    for (PrioritySet ready = 0;
         writer_.has_room() && (ready = (busy_lanes_ | port_.priorities_with_frames()) & ~paused) != 0;) {
        const Priority priority = arbiter_.next(ready);
        ++turns_[priority];
        const std::size_t before = writer_.count();
        while (serve(priority) && writer_.has_room() && !arbiter_.is_weighted(priority)) {
        }
        if (arbiter_.is_weighted(priority) && writer_.count() > before) [[unlikely]] {
            arbiter_.charge(priority, writer_.last().length());
        }
    }
}

inline bool Egress::serve(Priority priority) {
    if ((port_.priorities_with_frames() >> priority & 1) != 0) [[unlikely]] {
        writer_.add(port_.take_frame(priority));
        return true;
    }
    Lane& lane = lanes_[priority];
    if (!lane.acks.empty()) {
        serve_ack(lane);
    } else if (!lane.repairs.empty()) [[unlikely]] {
        serve_repair(lane);
    } else if (scheduler_->has_ready(priority)) {
        serve_data(priority);
    }
    const bool is_busy = !lane.acks.empty() || !lane.repairs.empty() || scheduler_->has_ready(priority);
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
        if (!qp->is_plain() && writer_.count() > before) [[unlikely]] {
            put_in_family(*qp, writer_.last());
        }
        if (has_ack_class(*qp) && writer_.count() > before) {
            qp->path.reclassify(writer_.last().data(),
                                wire::traffic_class(qp->attributes.ack_dscp, wire::Ecn::not_ect),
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
        (qp->is_paced() && !regulator_.admits(transport_.now, *qp))) {
        return;
    }
    const std::size_t before = writer_.count();
    const std::uint32_t cost_before = writer_.cost();
    recovery::send_repair(transport_, *qp, writer_);
    scheduler_->charge(transport_.now, *qp, writer_.cost() - cost_before);
    if (qp->is_paced() && writer_.count() > before) {
        feedback_.on_sent(*qp, writer_.last(), true);
    }
    pay_for_misses(*qp);
    schedule(*qp);
}

inline void Egress::serve_data(Priority priority) {
    const scheduler::Turn turn = scheduler_->next(priority);
    QueuePair* qp = qps_.find(turn.qpn);
    if (qp == nullptr || !qp->is_scheduled || qp->priority != priority) [[unlikely]] {
        scheduler_->skip(priority);
        return;
    }
    if (prefetcher_.is_needed()) {
        prefetcher_.on_turn(*qp);
    }
    if (qp->is_unreliable()) [[unlikely]] {
        if (qp->is_datagram()) {
            serve_datagram(*qp);
            return;
        }
        datagram_senders_.push_back(qp);
    }
    const bool has_request = can_send_request(transport_, *qp);
    const bool has_response = may_respond(*qp);
    if (!(has_request || has_response) || !has_next_hop(*qp) ||
        (qp->is_paced() && !regulator_.admits(transport_.now, *qp))) [[unlikely]] {
        qp->is_scheduled = false;
        scheduler_->skip(priority);
        return;
    }
    const std::size_t before = writer_.count();
    const std::uint32_t cost_before = writer_.cost();
    const std::uint64_t resends_before = transport_.counters.retransmitted_packets;
    const bool responds = has_response && (qp->responds_next || !has_request);
    if (responds) {
        send_response(transport_, *qp, writer_);
        if (!qp->is_plain() && writer_.count() > before) [[unlikely]] {
            put_in_family(*qp, writer_.last());
        }
        qp->responds_next = false;
        schedule(*qp);  // An ACK may have waited behind it.
    } else {
        if (turn.bytes > 0 && !has_response && !qp->is_paced() && !arbiter_.is_weighted(priority) &&
            transport_.recovery.chip() == nullptr) {
            send_requests(transport_, *qp, writer_, turn.bytes);
        } else {
            send_request(transport_, *qp, writer_);
        }
        qp->responds_next = true;
    }
    if (qp->is_paced() && writer_.count() > before) {
        feedback_.on_sent(*qp, writer_.last(), transport_.counters.retransmitted_packets != resends_before);
    }
    pay_for_misses(*qp);
    qp->is_scheduled = can_send_data(transport_, *qp);
    scheduler_->served(transport_.now, *qp, writer_.cost() - cost_before, qp->is_scheduled);
}

void Egress::serve_datagram(QueuePair& qp) {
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
    scheduler_->served(transport_.now, qp, writer_.cost() - cost_before, qp.is_scheduled);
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
