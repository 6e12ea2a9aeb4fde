// A workload's object in summary.json.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "apps/workload/report.hpp"

namespace spindrift::apps {

nlohmann::ordered_json workload_json(const WorkloadReport& workload);

}  // namespace spindrift::apps
