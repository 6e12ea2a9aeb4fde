// `spindrift run`: from the command line to the result files and the exit status.
#pragma once

#include <span>
#include <string>

namespace spindrift::apps {

/// `arguments` are those after `run`.
int run_main(std::span<const std::string> arguments);

}  // namespace spindrift::apps
