// The combinations that a comparison is made of.
#pragma once

#include "apps/batch/batch.hpp"
#include "apps/compare/options.hpp"

namespace spindrift::apps::compare {

/// Those of a combination are next to each other: one for each listed seed.
std::vector<batch::Variant> variants_of(const Options& options);

/// The value of each axis in the combination that a run belongs to.
std::vector<std::string> values_of(const Options& options, std::size_t run);

}  // namespace spindrift::apps::compare
