// The command line that both daemons share.
#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/core/time.hpp"

namespace spindrift::apps {

inline constexpr std::string_view version = SPINDRIFT_VERSION;

struct Options {
    enum class Action : std::uint8_t { run, check, help, show_version };

    Action action = Action::run;
    std::filesystem::path config;
    std::vector<std::string> overrides;
    std::optional<Duration> duration;
    std::optional<std::filesystem::path> out;
    std::vector<std::string> eal_arguments;
};

/// `arguments` is without the program's name. Throws `config::Error`.
Options parse_options(std::span<const std::string> arguments);

/// The flags, a line or two for each.
std::string describe_options();

}  // namespace spindrift::apps
