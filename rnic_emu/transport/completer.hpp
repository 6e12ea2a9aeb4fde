// The completer: the requester's half that reads responses, completes requests and decides on retries.
#pragma once

#include "rnic_emu/transport/transport.hpp"

namespace spindrift::rnic {

/// True if congestion control is to take it as it takes a CNP.
bool receive_response(Transport& transport, QueuePair& qp, const Arrival& response);

/// The ACK timeout or the RNR wait has ended. A QP that is cut off cannot send even what is due.
void expire_timer(Transport& transport, QueuePair& qp, bool is_cut_off);

}  // namespace spindrift::rnic
