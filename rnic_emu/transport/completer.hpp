// The completer: the requester's half that reads responses, completes requests and decides on retries.
#pragma once

#include "rnic_emu/transport/transport.hpp"

namespace spindrift::rnic {

/// True if it is a NAK that tells of a hole.
bool receive_response(Transport& transport, QueuePair& qp, const Arrival& response);

/// The ACK timeout or the RNR wait has ended. A QP that is cut off cannot send even what is due.
/// True if it was a timeout.
bool expire_timer(Transport& transport, QueuePair& qp, bool is_cut_off);

}  // namespace spindrift::rnic
