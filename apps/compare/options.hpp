// The command line of `spindrift compare`.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

namespace spindrift::apps::compare {

inline constexpr std::size_t max_runs = 100'000;

/// One `--vary`.
struct Axis {
    std::string key;
    /// The key's last part, if no other axis ends the same.
    std::string label;
    std::vector<std::string> values;
};

struct Options {
    enum class Action : std::uint8_t { run, print_commands, collect, help };

    Action action = Action::run;
    std::filesystem::path scenario;
    std::vector<std::string> overrides;
    std::vector<Axis> axes;
    /// From `--vary seed=`, which is no axis: the table takes its means over these.
    std::vector<std::string> listed_seeds;
    std::size_t seeds = 1;
    std::size_t jobs = 1;
    std::filesystem::path out;

    std::size_t runs_per_combination() const { return listed_seeds.empty() ? seeds : listed_seeds.size(); }
};

/// Throws `config::Error`.
Options parse_options(std::span<const std::string> arguments);

std::string help();

}  // namespace spindrift::apps::compare
