// The topology files of htsim, of HPCC, and of the simulators that descend from HPCC.
#pragma once

#include "apps/topology/topology.hpp"
#include "common/config/text_lines.hpp"

namespace spindrift::apps {

inline constexpr Bytes max_topology_file_size = mebibytes(32);
inline constexpr Duration max_link_delay = seconds(1);
inline constexpr std::uint32_t max_gpus_per_server = 256;

/// Throws `config::Error`.
Topology read_topology(config::TextLines lines, config::Remarks& remarks);

// For `read_topology`.
bool is_htsim_topology(config::TextLines lines);
Topology read_htsim_topology(config::TextLines lines, config::Remarks& remarks);

}  // namespace spindrift::apps
