// A comparison's results as compare.csv and as a table. `results` has an element for each of `runs`.
#pragma once

#include "apps/compare/plan.hpp"

namespace spindrift::apps::compare {

/// A row for each run and workload, and one for a run that has no results.
std::string to_csv(const Options& options, std::span<const batch::Run> runs,
                   std::span<const batch::Result> results);

/// A row for each combination and workload, with the mean and range over the seeds that succeeded.
std::string to_table(const Options& options, std::span<const batch::Run> runs,
                     std::span<const batch::Result> results);

}  // namespace spindrift::apps::compare
