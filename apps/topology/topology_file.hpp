// The topology file of HPCC and of the simulators that descend from it.
#pragma once

#include "apps/topology/topology.hpp"
#include "common/config/text_lines.hpp"

namespace spindrift::apps {

inline constexpr Bytes max_topology_file_size = mebibytes(32);
inline constexpr Duration max_link_delay = seconds(1);

/// Throws `config::Error`.
Topology read_topology(config::TextLines lines, config::Remarks& remarks);

}  // namespace spindrift::apps
