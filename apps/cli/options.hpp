// The command line that both daemons and `spindrift run` share.
#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/core/time.hpp"

namespace spindrift::apps {

inline constexpr std::string_view version = SPINDRIFT_VERSION;

inline constexpr std::size_t max_threads = 256;

/// Those that this process may run on.
std::size_t usable_cpus();

enum class Clock : std::uint8_t { live, virtual_time };

/// A daemon takes its file after `--config`, and is live by default. `spindrift run` is neither.
enum class Command : std::uint8_t { daemon, run };

struct Options {
    enum class Action : std::uint8_t { run, check, fingerprint, help, show_version };

    Action action = Action::run;
    Clock clock = Clock::live;
    std::filesystem::path config;
    std::vector<std::string> overrides;
    std::optional<Duration> duration;
    std::optional<std::filesystem::path> out;
    /// Of the virtual clock.
    std::optional<std::size_t> threads;
    /// For the default.
    std::size_t most_threads = 1;
    /// A file that is in a result's way is renamed, and does not stop the run.
    bool makes_way = false;
    std::vector<std::string> eal_arguments;
};

/// `arguments` is without the program's name. Throws `config::Error`.
Options parse_options(std::span<const std::string> arguments, Command command = Command::daemon);

/// The flags, a line or two for each.
std::string describe_options(Command command = Command::daemon);

}  // namespace spindrift::apps
