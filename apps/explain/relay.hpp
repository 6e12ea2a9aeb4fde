// The hosts by which a broadcast's message came to its last receiver.
#pragma once

#include "apps/explain/delays.hpp"

namespace spindrift::apps::explain {

/// The hop to its sender. Null for the root's.
const Trace* feeder_of(const Trace& hop, std::span<const Trace> traces);

/// `hops` are as the send queues had them, and `traces` are theirs. Their stages follow each other, and cover
/// the traces' time if it has completed.
std::vector<Stage> stages_of_broadcast(std::span<const Leg> hops, std::span<const Trace> traces,
                                       bool has_completed);

}  // namespace spindrift::apps::explain
