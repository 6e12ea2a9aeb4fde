// The runs of a batch: their seeds, folders and command lines.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

namespace spindrift::apps::batch {

/// A scenario with some of its keys changed.
struct Variant {
    std::filesystem::path scenario;
    /// As `--set` takes them.
    std::vector<std::string> overrides;
    /// The folder of a run is this path with "seed=N" at its end.
    std::string folder_stem;
    /// They count up from the scenario's.
    std::size_t seeds = 1;
    /// Otherwise they are only in its runs' logs.
    bool shows_warnings = true;
};

struct Run {
    /// Its place among the variants.
    std::size_t variant = 0;
    std::uint64_t seed = 0;
    /// Of the config, the input files' contents and the build.
    std::string fingerprint;
    std::filesystem::path folder;
    /// The scenario is one of them.
    std::vector<std::filesystem::path> inputs;
    std::vector<std::string> command;
};

/// Whether a letter is safe in a folder's name, and for a shell.
bool is_plain(char letter);

/// Has `spindrift run` validate every one. Those of a variant are next to each other. Throws `config::Error`
/// with the complaint about the first that is invalid.
std::vector<Run> plan_runs(std::span<const Variant> variants, std::size_t jobs);

/// One line for a POSIX shell in any working directory.
std::string shell_command_of(const Run& run);

}  // namespace spindrift::apps::batch
