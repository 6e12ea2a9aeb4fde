// The responder: checks and executes requests in PSN order.
#pragma once

#include <system_error>

#include "rnic_emu/transport/transport.hpp"

namespace spindrift::rnic {

std::errc post_receive(Transport& transport, QueuePair& qp, const ReceiveRequest& request);

void receive_request(Transport& transport, QueuePair& qp, const Arrival& request);

}  // namespace spindrift::rnic
