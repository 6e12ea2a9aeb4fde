// The responder's half of selective recovery: keeping the requests behind a hole, and running them in order.
#pragma once

#include "rnic_emu/transport/burst_writer.hpp"
#include "rnic_emu/transport/transport.hpp"

namespace spindrift::rnic::recovery {

/// Takes a request beyond the expected one, under any scheme.
void receive_early_request(Transport& transport, QueuePair& qp, const Arrival& request);

/// Runs those that no longer have a hole before them, now that `filler` has come. The `requests` gap is open.
void catch_up_requests(Transport& transport, QueuePair& qp, const Arrival& filler);

/// Owes a report if a hole of the open `requests` gap counts as lost, and waits for the others.
void wait_or_report(Transport& transport, QueuePair& qp);

/// False if a plain ACK is to be sent instead. The `requests` gap is open.
bool send_report(Transport& transport, QueuePair& qp, BurstWriter& writer);

}  // namespace spindrift::rnic::recovery
