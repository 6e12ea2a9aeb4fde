// The curves of one combination over all its seeds, from the data in the runs' own reports.
#pragma once

#include "apps/batch/result.hpp"
#include "apps/report/page.hpp"

namespace spindrift::apps::report {

/// Of the runs that succeeded and whose reports can be read. Null if there is none, which costs a comparison
/// nothing but these curves. `most_cells` bounds each workload's `SizeGroups`.
Json curves_data(std::span<const batch::Run> seeds, std::span<const batch::Result> results,
                 std::size_t most_cells);

}  // namespace spindrift::apps::report
