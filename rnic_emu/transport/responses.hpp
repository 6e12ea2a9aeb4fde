// What the responder sends: ACKs, NAKs, READ responses and the results of atomics, all in PSN order.
#pragma once

#include <utility>

#include "rnic_emu/transport/burst_writer.hpp"
#include "rnic_emu/transport/transport.hpp"

namespace spindrift::rnic {

inline bool can_send_response(const QueuePair& qp) {
    return !qp.responder.responses.empty();
}

/// An ACK that overtook a READ response would tell the requester that the response was lost.
inline bool can_send_ack(const Transport& transport, const QueuePair& qp) {
    const ResponderState& responder = qp.responder;
    return (responder.owes_ack || responder.nak_state == ResponderState::NakState::owed ||
            responder.unacknowledged >= transport.ack_every) &&
           !can_send_response(qp);
}

/// The header of an ACK or a NAK. It echoes a mark in BECN, which the ICRC does not cover.
inline wire::Bth acknowledgement(QueuePair& qp, Psn psn) {
    const std::uint32_t echo = std::exchange(qp.responder.owes_echo, false) ? wire::Bth::becn_flag : 0;
    return wire::Bth::make(wire::Opcode::acknowledge, echo | qp.attributes.remote_qpn, psn);
}

/// Each sends one packet, if its condition above holds.
void send_response(Transport& transport, QueuePair& qp, BurstWriter& writer);
void send_ack(Transport& transport, QueuePair& qp, BurstWriter& writer);

}  // namespace spindrift::rnic
