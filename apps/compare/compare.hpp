// `spindrift compare`: one scenario under every combination of some settings, and over several seeds.
#pragma once

#include <span>
#include <string>

namespace spindrift::apps {

/// `arguments` are those after "compare". Reports its own errors, and gives the exit status.
int compare_main(std::span<const std::string> arguments);

}  // namespace spindrift::apps
