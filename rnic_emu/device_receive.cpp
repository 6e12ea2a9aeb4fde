// The receive path: every check that comes before a packet may change a QP.
#include <utility>

#include "common/core/corruption.hpp"
#include "common/core/malformed.hpp"
#include "rnic_emu/device.hpp"
#include "rnic_emu/transport/completer.hpp"
#include "rnic_emu/transport/datagrams.hpp"
#include "rnic_emu/transport/responder.hpp"

namespace spindrift::rnic {
namespace {

bool is_from(const wire::Frame& frame, const wire::IpAddress& peer) {
    return frame.is_ipv4() ? peer.is_v4() && peer.v4() == frame.ipv4().source : peer == frame.ipv6().source;
}

}  // namespace

void Device::receive(Time now, PortId /*port*/, std::span<Packet> burst) {
    transport_.now = now;
    transport_.counters.rx_packets += burst.size();
    for (const Packet packet : burst) {
        transport_.counters.rx_bytes += packet.length();
    }
    if (receive_buffer_) [[unlikely]] {
        process(receive_buffer_->admit(burst));
        drain_receive_buffer();
    } else {
        process(burst);
    }
    wake(0);
}

void Device::drain_receive_buffer() {
    std::array<Packet, max_burst> room;
    recovery::ChipMemory* chip = transport_.recovery.chip();
    const std::span<Packet> part = std::span{room}.first(chip != nullptr ? 1 : max_burst);
    while (const std::size_t count = receive_buffer_->take(now(), part)) {
        process(part.first(count));
        if (chip != nullptr) {
            receive_buffer_->stall(now(), chip->take_stall(recovery::Pipeline::receive));
        }
    }
}

void Device::process(std::span<Packet> burst) {
    if (burst.size() > 1 && egress_.prefetcher().is_needed()) {
        egress_.prefetcher().before_burst(burst);
    }
    for (const Packet packet : burst) {
        receive_frame(packet);
    }
    transport_.finish_placements();
    fail_overrun_qps();
    transport_.recovery.reorder_buffer().release(burst);

    for (QueuePair* qp : touched_) {
        qp->is_touched = false;
        egress_.schedule(*qp);
    }
    touched_.clear();
}

inline void Device::receive_frame(Packet packet) {
    wire::Frame frame;
    if (const wire::ParseError error = packet.parse(frame); error != wire::ParseError::none) [[unlikely]] {
        count_malformed(drops_, error);
    } else if (!frame.is_roce) [[unlikely]] {
        receive_other(packet, frame);
    } else if (!port_.is_addressed(frame)) [[unlikely]] {
        ++drops_.not_for_us;
    } else if (!is_intact(packet, frame)) [[unlikely]] {
        ++transport_.counters.icrc_errors;
    } else if (frame.bth().version() != 0) [[unlikely]] {
        ++drops_.bad_roce_header;
    } else if (!frame.bth().in_default_partition()) [[unlikely]] {
        ++drops_.bad_partition;
    } else {
        receive_roce(packet, frame);
    }
}

void Device::receive_other(Packet packet, const wire::Frame& frame) {
    if (const wire::PfcFrame* pause = wire::PfcFrame::parse(packet.stored())) {
        ++transport_.counters.pause_frames_received;
        egress_.pauses().obey(now(), *pause);
    } else if (port_.interface().receive(now(), packet, frame)) {
        egress_.resume_after_resolution();
        pass_to_host(packet, frame, true);
    } else if (!receive_udp(packet, frame) && !pass_to_host(packet, frame, false)) {
        ++drops_.not_roce;
    }
}

inline void Device::receive_roce(Packet packet, const wire::Frame& frame) {
    const wire::Bth& bth = frame.bth();
    QueuePair* qp = qps_.find(bth.destination_qpn());
    if (qp == nullptr) [[unlikely]] {
        if (bth.destination_qpn() != wire::management_qpn) {
            ++drops_.unknown_qp;
        } else if (const auto message = packet.is_elided() ? std::nullopt : wire::decode_cm(frame)) {
            // The message may flush a QP, which must not overtake data that is still to be placed.
            transport_.finish_placements();
            cm_.receive(frame.source(), frame.destination(), *message);
        } else {
            ++drops_.bad_cm_message;
        }
        return;
    }
    if (qp->state != QpState::ready_to_send && qp->state != QpState::ready_to_receive) [[unlikely]] {
        ++drops_.qp_not_ready;
        return;
    }
    if (qp->is_datagram) [[unlikely]] {
        receive_datagram(transport_, *qp, Arrival::of(packet, frame), drops_);
        return;
    }
    if (!is_from(frame, qp->attributes.peer)) [[unlikely]] {
        ++drops_.wrong_peer;
        return;
    }
    if (!wire::is_rc(bth.opcode)) [[unlikely]] {
        if (bth.opcode == wire::Opcode::cnp) {
            ++transport_.counters.cnps_received;
            egress_.pacer().on_cnp(now(), *qp);
        } else {
            ++drops_.bad_opcode;
        }
        return;
    }
    if (!qp->is_touched) {
        if (qp->state == QpState::ready_to_receive && !std::exchange(qp->has_heard_peer, true)) {
            qp->report(AsyncEvent::Kind::established);
        }
        qp->is_touched = true;
        touched_.push_back(qp);
    }
    if (recovery::ChipMemory* chip = transport_.recovery.chip()) [[unlikely]] {
        chip->touch(qp->slot(), recovery::Pipeline::receive);
    }
    const Arrival arrival = Arrival::of(packet, frame);
    if (frame.ecn() == wire::Ecn::ce) [[unlikely]] {
        notice_congestion(*qp, arrival);
    }
    if (!arrival.traits.is_response()) {
        receive_request(transport_, *qp, arrival);
    } else if (receive_response(transport_, *qp, arrival)) [[unlikely]] {
        egress_.pacer().on_cnp(now(), *qp);
    }
}

/// A marked ACK says nothing about the rate of the QP that sent it.
void Device::notice_congestion(QueuePair& qp, const Arrival& arrival) {
    if (arrival.traits.is_response() && arrival.traits.kind != wire::PacketKind::read_response) {
        return;
    }
    ++transport_.counters.ecn_marked_packets;
    if (const auto interval = egress_.pacer().cnp_interval(); interval && now() >= qp.responder.next_cnp_at) {
        qp.responder.next_cnp_at = now() + *interval;
        egress_.send_cnp(qp);
    }
}

void Device::receive_cm(Time now, const wire::IpAddress& source, const wire::IpAddress& destination,
                        const wire::CmMessage& message) {
    transport_.now = now;
    cm_.receive(source, destination, message);
}

}  // namespace spindrift::rnic
