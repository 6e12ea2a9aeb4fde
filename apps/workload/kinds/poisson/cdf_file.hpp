// Reads a flow-size CDF in any of its dialects.
#pragma once

#include "apps/workload/kinds/poisson/size_distribution.hpp"
#include "common/config/text_lines.hpp"

namespace spindrift::apps::workload {

inline constexpr Bytes max_cdf_file_size = mebibytes(16);

/// `format` names the dialect. Without it, the file must fit only one. Throws `config::Error` with the line.
SizeDistribution read_cdf(config::TextLines lines, const std::optional<std::string>& format,
                          config::Remarks& remarks);

}  // namespace spindrift::apps::workload
