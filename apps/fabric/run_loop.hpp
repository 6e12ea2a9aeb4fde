// Drives a fabric until there is a verdict, with samples and progress on the way.
#pragma once

#include "apps/fabric/series.hpp"

namespace spindrift::apps {

/// Until its workloads have ended or are stuck, `duration` has passed, or a signal has come.
void run_to_end(Fabric& fabric, Series& series, std::optional<Duration> duration);

}  // namespace spindrift::apps
