// `spindrift exec`: runs a program with the verbs library preloaded.
#pragma once

#include <span>
#include <string>

namespace spindrift::apps {

/// Returns only if the program was not started.
int exec_main(std::span<const std::string> arguments);

}  // namespace spindrift::apps
