// What the responder sends: ACKs, NAKs, READ responses and the results of atomics, all in PSN order. And
// receipts, which keep no order with those.
#pragma once

#include "rnic_emu/transport/burst_writer.hpp"
#include "rnic_emu/transport/transport.hpp"

namespace spindrift::rnic {

inline bool can_send_response(const QueuePair& qp) {
    return !qp.responder.responses.empty();
}

/// An ACK that overtook a READ response would tell the requester that the response was lost.
inline bool can_send_ack(const Transport& transport, const QueuePair& qp) {
    const ResponderState& responder = qp.responder;
    return responder.owes_receipt ||
           ((responder.owes_ack || responder.nak_state == ResponderState::NakState::owed ||
             responder.unacknowledged >= transport.ack_interval(qp)) &&
            !can_send_response(qp));
}

/// The header of an ACK or a NAK.
inline wire::Bth acknowledgement(const QueuePair& qp, Psn psn) {
    return wire::Bth::make(wire::Opcode::acknowledge, qp.attributes.remote_qpn, psn);
}

/// Each sends one packet, if its condition above holds.
void send_response(Transport& transport, QueuePair& qp, BurstWriter& writer);
void send_ack(Transport& transport, QueuePair& qp, BurstWriter& writer);

}  // namespace spindrift::rnic
