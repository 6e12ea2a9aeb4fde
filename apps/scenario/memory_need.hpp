// Whether a run can fit in this process's memory.
#pragma once

#include "apps/scenario/plan.hpp"

namespace spindrift::apps {

/// Throws `config::Error` if a low estimate is already too much.
void check_memory(const FabricPlan& plan, std::optional<Duration> duration);

}  // namespace spindrift::apps
