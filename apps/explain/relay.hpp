// The hosts by which a broadcast's message came to its last receiver.
#pragma once

#include "apps/explain/delays.hpp"

namespace spindrift::apps::explain {

/// `hops` are as the send queues had them, and `traces` are theirs. Their stages follow each other, and cover
/// the traces' time.
std::vector<Stage> stages_of_broadcast(std::span<const Leg> hops, std::span<const Trace> traces);

}  // namespace spindrift::apps::explain
