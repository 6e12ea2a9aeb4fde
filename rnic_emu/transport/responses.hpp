// What the responder sends: ACKs, NAKs, READ responses and the results of atomics, all in PSN order.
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
    return (responder.owes_ack || responder.owes_nak || responder.unacknowledged >= transport.ack_every) &&
           !can_send_response(qp);
}

/// Each sends one packet, if its condition above holds.
void send_response(Transport& transport, QueuePair& qp, BurstWriter& writer);
void send_ack(Transport& transport, QueuePair& qp, BurstWriter& writer);

}  // namespace spindrift::rnic
