// The runs that a comparison is made of: their values, folders and command lines.
#pragma once

#include "apps/compare/options.hpp"

namespace spindrift::apps::compare {

struct Run {
    /// One for each axis.
    std::vector<std::string> values;
    std::uint64_t seed = 0;
    /// Of the config, the input files' contents and the build.
    std::string fingerprint;
    /// Within `Options::out`.
    std::string folder;
    std::vector<std::filesystem::path> inputs;
};

/// Has `spindrift run` validate every one. Those of a combination are next to each other. Throws
/// `config::Error` with the complaint about the first that is invalid.
std::vector<Run> plan_runs(const Options& options);

std::vector<std::string> command_of(const Options& options, const Run& run);

/// The same as one line for a POSIX shell in any working directory.
std::string shell_command_of(const Options& options, const Run& run);

}  // namespace spindrift::apps::compare
