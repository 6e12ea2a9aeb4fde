// timeline.json: what each rank of a trace or a training job did when, in Chrome's trace format.
#pragma once

#include "apps/workload/report.hpp"

namespace spindrift::apps {

std::string timeline_json(std::span<const WorkloadReport> workloads);

}  // namespace spindrift::apps
