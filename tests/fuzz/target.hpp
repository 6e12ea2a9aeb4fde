// What each fuzz target defines, and what target.cpp gives it.
#pragma once

#include <source_location>
#include <string>
#include <vector>

#include "tests/fuzz/input.hpp"

namespace spindrift::fuzz {

// A target defines these two.
std::vector<std::string> seeds();
void run(Input& input);

/// For a target that reads its input as steps, of which any bytes make a series.
std::vector<std::string> random_seeds();

/// Ends the process with a finding, unless it holds.
void require(bool holds, std::string_view claim,
             std::source_location where = std::source_location::current());

/// A path in the process's own temporary folder, which is also its run directory.
std::string scratch_path(std::string_view name = {});
/// Writes a file there, and gives its path.
std::string write_scratch(std::string_view name, std::string_view content);

/// Whether no path in this text could lead out of the folder that it is relative to.
bool stays_in_folder(std::string_view text);

}  // namespace spindrift::fuzz
