// The responder: checks and executes requests in PSN order.
#pragma once

#include <system_error>

#include "rnic_emu/transport/transport.hpp"

namespace spindrift::rnic {

std::errc post_receive(Transport& transport, QueuePair& qp, const ReceiveRequest& request);

void receive_request(Transport& transport, QueuePair& qp, const Arrival& request);

/// For a request with the expected PSN.
void execute_request(Transport& transport, QueuePair& qp, const Arrival& request);

/// Steps over the expected packet of the WRITE in progress, whose payload was placed when it came early.
void pass_placed_packet(Transport& transport, QueuePair& qp);

/// Of UC. False if it found no receive.
bool receive_unreliably(Transport& transport, QueuePair& qp, const Arrival& request);

}  // namespace spindrift::rnic
