// The requester's half of selective recovery for READs and atomics: which of their answers are missing.
#pragma once

#include "rnic_emu/transport/transport.hpp"

namespace spindrift::rnic::recovery {

/// How far the responder is known to have executed.
Sequence answered(Transport& transport, const QueuePair& qp);

/// It has executed everything before `end`, so what has not come from there is late or lost. False if the
/// requester has to fall back to go-back-N.
bool note_answered(Transport& transport, QueuePair& qp, Sequence end);

/// Asks again for the holes of the open `responses` gap that count as lost, and waits for the others.
void wait_or_refetch(Transport& transport, QueuePair& qp);

/// Takes a response behind a hole, after `note_answered`. False as above.
bool keep_early_response(Transport& transport, QueuePair& qp, Sequence sequence, const Arrival& response);

/// Where the open `responses` gap has its first hole. Closes it if the requester has passed its end.
Sequence first_missing_response(Transport& transport, QueuePair& qp);

}  // namespace spindrift::rnic::recovery
