// `spindrift probe`: tests two ports that are cabled together.
#pragma once

#include <span>
#include <string>

namespace spindrift::apps {

int probe_main(std::span<const std::string> arguments);

}  // namespace spindrift::apps
