// The report.html of `spindrift run`.
#pragma once

#include "apps/fabric/series.hpp"

namespace spindrift::apps::report {

/// Its size is bounded, however large the fabric and however long the run.
std::string run_page(const FabricPlan& plan, const std::string& overview, const Summary& summary,
                     const Series& series);

}  // namespace spindrift::apps::report
