// The transmit path: control frames first, then ACKs, then the scheduler's choice of data.
#include "common/wire/icrc.hpp"
#include "rnic_emu/device.hpp"
#include "rnic_emu/transport/requester.hpp"
#include "rnic_emu/transport/responses.hpp"

namespace spindrift::rnic {
namespace {

bool can_send_data(const Transport& transport, const QueuePair& qp) {
    return can_send_request(transport, qp) || can_send_response(qp);
}

}  // namespace

std::size_t Device::transmit(Time now, PortId /*port*/, std::span<Packet> room) {
    transport_.now = last_transmit_ = now;
    if (next_departure(0) > now) {
        return 0;
    }
    writer_.begin(now, room);
    for (auto& frames = port_.control_frames(); !frames.empty() && writer_.has_room();) {
        writer_.add(frames.pop_front());
    }
    send_acks();
    send_data();
    const std::size_t count = writer_.finish();
    for (const auto& [qp, psn, is_response] : writer_.failures()) {
        if (is_response) {
            transport_.fail_responder(*qp, wire::Syndrome::remote_operational_error, psn);
        } else {
            fail_request(transport_, *qp, psn);
        }
        schedule(*qp);
    }
    transport_.counters.tx_packets += count;
    return count;
}

Time Device::next_departure(PortId /*port*/) const {
    const bool is_idle = scheduler_.empty() && ack_queue_.empty() && port_.control_frames().empty();
    return is_idle ? Time::never() : writer_.shaper().free_at();
}

void Device::schedule(QueuePair& qp) {
    if (qp.waits_for_neighbour) [[unlikely]] {
        return;
    }
    if (!qp.is_in_ack_queue && can_send_ack(transport_, qp)) {
        qp.is_in_ack_queue = true;
        ack_queue_.push_back(qp.qpn);
    }
    if (!qp.is_scheduled && can_send_data(transport_, qp)) {
        qp.is_scheduled = true;
        scheduler_.add(qp.qpn);
    }
}

void Device::send_acks() {
    while (!ack_queue_.empty() && writer_.has_room()) {
        if (QueuePair* qp = find_qp(ack_queue_.pop_front())) {
            qp->is_in_ack_queue = false;
            if (can_send_ack(transport_, *qp) && has_next_hop(*qp)) {
                send_ack(transport_, *qp, writer_);
                schedule(*qp);
            }
        }
    }
}

void Device::send_data() {
    while (!scheduler_.empty() && writer_.has_room()) {
        QueuePair* qp = find_qp(scheduler_.next());
        if (qp == nullptr || !qp->is_scheduled) [[unlikely]] {
            scheduler_.served(false);
            continue;
        }
        const bool has_request = can_send_request(transport_, *qp);
        const bool has_response = can_send_response(*qp);
        if (!(has_request || has_response) || !has_next_hop(*qp)) [[unlikely]] {
            scheduler_.served(qp->is_scheduled = false);
            continue;
        }
        if (has_response && (qp->responds_next || !has_request)) {
            send_response(transport_, *qp, writer_);
            qp->responds_next = false;
            schedule(*qp);  // An ACK may have waited behind it.
        } else {
            send_request(transport_, *qp, writer_);
            qp->responds_next = true;
        }
        scheduler_.served(qp->is_scheduled = can_send_data(transport_, *qp));
    }
}

inline bool Device::has_next_hop(QueuePair& qp) {
    if (qp.neighbour_epoch == port_.neighbour_epoch()) [[likely]] {
        return true;
    }
    if (const auto mac = port_.resolve(now(), qp.attributes.peer)) {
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

void Device::resume_after_resolution() {
    if (neighbour_epoch_ == port_.neighbour_epoch()) {
        return;
    }
    neighbour_epoch_ = port_.neighbour_epoch();
    for (const Qpn qpn : waiting_for_neighbour_) {
        if (QueuePair* qp = find_qp(qpn)) {
            qp->waits_for_neighbour = false;
            schedule(*qp);
        }
    }
    waiting_for_neighbour_.clear();
}

void Device::send_cm_message(const Path& path, const wire::CmMessage& message) {
    constexpr std::uint32_t body_length = sizeof(wire::Deth) + wire::mad_length;
    const auto addressing = port_.addressing(path);
    if (!addressing) {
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
    port_.send(now(), packet, path.destination);
    wake(0);
}

}  // namespace spindrift::rnic
