// The page's timeline of the ranks of a trace or a training job.
#pragma once

#include "apps/report/page.hpp"
#include "apps/workload/report.hpp"

namespace spindrift::apps::report {

/// Null if the workload has none.
Json rank_data(const WorkloadReport& workload);

}  // namespace spindrift::apps::report
