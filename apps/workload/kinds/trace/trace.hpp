// What the readers of GOAL, Chakra and htsim's matrices give. Each throws `config::Error`.
#pragma once

#include "apps/graph/dag.hpp"
#include "common/config/text_lines.hpp"

namespace spindrift::apps::workload {

inline constexpr Bytes max_trace_file_size = mebibytes(256);
inline constexpr std::uint32_t max_ranks = 65536;
inline constexpr std::size_t max_trace_nodes = 10'000'000;
inline constexpr Duration longest_node = seconds(3600);

struct Trace {
    /// Each is sorted, and has no circle.
    std::vector<graph::Dag> ranks;
    /// For the nodes that are collectives.
    std::vector<std::vector<graph::RankId>> groups;
    bool has_wildcards = false;
    /// A sentence for each thing in the file that is not replayed as it stands.
    std::vector<std::string> passed_over;
};

/// Unpacked, if it is gzipped.
std::string read_unpacked(const std::filesystem::path& file);

/// LogGOPSim's text form.
Trace read_goal(std::string_view text, const std::filesystem::path& file);

/// Its start times count in a unit of this many seconds.
Trace read_connection_matrix(config::TextLines lines, double unit_seconds);

}  // namespace spindrift::apps::workload
