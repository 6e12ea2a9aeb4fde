// `spindrift explain`: repeats a run twice, once to find a flow's packets and once to follow them.
#pragma once

#include <span>
#include <string>

namespace spindrift::apps {

/// `arguments` are those after `explain`.
int explain_main(std::span<const std::string> arguments);

}  // namespace spindrift::apps
