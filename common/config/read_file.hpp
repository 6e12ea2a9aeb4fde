// Reads a whole file of the user's, up to a limit.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "common/core/units.hpp"

namespace spindrift::config {

/// Empty if the file is larger than `max_size`. Throws `Error` if it cannot be read.
std::optional<std::string> read_file(const std::filesystem::path& file, Bytes max_size);

}  // namespace spindrift::config
