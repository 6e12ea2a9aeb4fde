// The requester's half of selective recovery that sends: what it has been told is missing, and asking again.
#pragma once

#include "rnic_emu/transport/burst_writer.hpp"
#include "rnic_emu/transport/transport.hpp"

namespace spindrift::rnic::recovery {

/// Takes a `SackEth` that makes sense. False if the requester has to fall back to go-back-N.
bool take_report(Transport& transport, QueuePair& qp, Psn expected, const wire::SackEth& sack);

/// Drops from the open `reported` gap what the responder has passed since.
void follow_responder(Transport& transport, QueuePair& qp);

/// The window rule for a requester that has a gap.
bool has_window_despite_holes(Transport& transport, const QueuePair& qp);

/// Sends at most one packet of the QP's repairs.
void send_repair(Transport& transport, QueuePair& qp, BurstWriter& writer);

/// The scheme's own timer has run out. Sets the next one, and says whether it was a timeout.
bool on_early_timeout(Transport& transport, QueuePair& qp);

}  // namespace spindrift::rnic::recovery
