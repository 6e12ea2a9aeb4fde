// The report.html of `spindrift compare`.
#pragma once

#include "apps/compare/plan.hpp"

namespace spindrift::apps::report {

/// `results` has an element for each of `runs`. The curves are taken from the reports in the runs' folders.
std::string compare_page(const compare::Options& options, std::span<const batch::Run> runs,
                         std::span<const batch::Result> results);

}  // namespace spindrift::apps::report
