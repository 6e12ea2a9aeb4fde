// The receive path: every check that comes before a packet may change a QP.
#include "common/core/malformed.hpp"
#include "common/wire/icrc.hpp"
#include "rnic_emu/device.hpp"
#include "rnic_emu/transport/completer.hpp"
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
        receive_frame(packet);
    }
    transport_.finish_placements();
    pool_.release(burst);

    for (QueuePair* qp : touched_) {
        qp->is_touched = false;
        schedule(*qp);
    }
    touched_.clear();
    wake(0);
}

inline void Device::receive_frame(Packet packet) {
    wire::Frame frame;
    if (const wire::ParseError error = packet.parse(frame); error != wire::ParseError::none) [[unlikely]] {
        count_malformed(drops_, error);
    } else if (!frame.is_roce) [[unlikely]] {
        drops_.not_roce += port_.interface().receive(now(), packet, frame) ? 0 : 1;
        resume_after_resolution();
    } else if (!port_.is_addressed(frame)) [[unlikely]] {
        ++drops_.not_for_us;
    } else if (!packet.is_elided() && !wire::icrc_is_valid(frame)) [[unlikely]] {
        ++transport_.counters.icrc_errors;
    } else if (frame.bth().version() != 0) [[unlikely]] {
        ++drops_.bad_roce_header;
    } else if (!frame.bth().in_default_partition()) [[unlikely]] {
        ++drops_.bad_partition;
    } else {
        receive_roce(packet, frame);
    }
}

inline void Device::receive_roce(Packet packet, const wire::Frame& frame) {
    const wire::Bth& bth = frame.bth();
    QueuePair* qp = find_qp(bth.destination_qpn());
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
    if (!is_from(frame, qp->attributes.peer)) [[unlikely]] {
        ++drops_.wrong_peer;
        return;
    }
    if (!wire::is_rc(bth.opcode)) [[unlikely]] {
        ++(bth.opcode == wire::Opcode::cnp ? transport_.counters.cnps_received : drops_.bad_opcode);
        return;
    }
    if (!qp->is_touched) {
        qp->is_touched = true;
        touched_.push_back(qp);
    }
    const Arrival arrival{frame, wire::traits(bth.opcode), bth.psn(), frame.payload_length(),
                          packet.is_elided() ? nullptr : frame.payload()};
    if (arrival.traits.is_response()) {
        receive_response(transport_, *qp, arrival);
    } else {
        receive_request(transport_, *qp, arrival);
    }
}

}  // namespace spindrift::rnic
