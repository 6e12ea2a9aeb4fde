// Go-back-N: the responder discards what follows a gap, and the requester resends everything from there.
#pragma once

#include "rnic_emu/transport/transport.hpp"

namespace spindrift::rnic::go_back_n {

/// A request arrived behind a gap. Only the first gets a NAK.
inline void on_request_gap(QueuePair& qp) {
    ResponderState& responder = qp.responder;
    if (!responder.has_naked) {
        responder.has_naked = responder.owes_nak = true;
        responder.nak = wire::Syndrome::sequence_error;
    }
}

/// Makes the oldest unacknowledged packet the next to send.
inline void rewind(Transport& transport, QueuePair& qp) {
    RequesterState& requester = qp.requester;
    requester.next = requester.awaited = requester.acknowledged;
    requester.cursor = 0;
    requester.fetches_in_flight = 0;
    requester.went_back = true;
    transport.recovery.close_requester(qp);
    transport.restart_ack_timer(qp);
}

}  // namespace spindrift::rnic::go_back_n
