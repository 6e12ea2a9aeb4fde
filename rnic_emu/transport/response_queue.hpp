// Which responses a responder owes, when requests come for the first time or again.
#pragma once

#include "rnic_emu/transport/transport.hpp"

namespace spindrift::rnic {

Response read_response(const QueuePair& qp, const Arrival& request);

/// False if the requester has more READs and atomics in flight than it may.
bool make_room_for_response(QueuePair& qp);

/// For a request before the expected one.
void answer_duplicate(QueuePair& qp, const Arrival& request);

}  // namespace spindrift::rnic
