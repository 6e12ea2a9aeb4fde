// `spindrift reproduce`: runs the papers' experiments, and holds the results against their claims.
#pragma once

#include <span>
#include <string>

namespace spindrift::apps {

/// `arguments` are those after "reproduce". Reports its own errors, and gives the exit status.
int reproduce_main(std::span<const std::string> arguments);

}  // namespace spindrift::apps
