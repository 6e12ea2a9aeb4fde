// Logs and progress, on standard error. This keeps spdlog's headers out of every other file.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace spindrift::apps::log {

enum class Level : std::uint8_t { debug, info, warning, error };

constexpr std::array<std::string_view, 4> enum_names(Level /*unused*/) {
    return {"debug", "info", "warning", "error"};
}

/// It starts at `info`.
void set_level(Level level);

/// Until this is called a line is `PROGRAM: LEVEL: TEXT`, as a command's diagnostics are. From then on it has
/// the time and the node's name, since several daemons often share a terminal.
void begin_run(const std::string& node);

void name_program(const std::string& program);

/// Control characters are escaped.
void debug(std::string_view text);
void info(std::string_view text);
void warning(std::string_view text);
void error(std::string_view text);
/// An error for each line.
void error_lines(const std::string& text);

}  // namespace spindrift::apps::log
