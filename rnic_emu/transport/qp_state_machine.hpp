// Which transitions a QP may make, and which attributes each takes.
#pragma once

#include "rnic_emu/transport/transport.hpp"

namespace spindrift::rnic {

bool is_valid_change(QpState from, const QpChange& change);
bool is_valid_datagram_change(QpState from, const QpChange& change);

/// Applies a valid change, all but the path's headers, which the port supplies.
void apply_change(Transport& transport, QueuePair& qp, const QpChange& change);

}  // namespace spindrift::rnic
