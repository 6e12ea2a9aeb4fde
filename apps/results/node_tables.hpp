// nodes.csv, ports.csv and queues.csv, which hold a large fabric's counters in place of summary.json.
#pragma once

#include "apps/results/summary.hpp"

namespace spindrift::apps {

std::string nodes_csv(const Summary& summary);
/// A port or a queue whose counters are all zero has no row.
std::string ports_csv(const Summary& summary);
std::string queues_csv(const Summary& summary);

}  // namespace spindrift::apps
