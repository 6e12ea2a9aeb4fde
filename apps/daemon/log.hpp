// Logs and progress, on standard error. This keeps spdlog's headers out of every other file.
#pragma once

#include <string>
#include <string_view>

namespace spindrift::apps::log {

/// Until this is called a line is `PROGRAM: LEVEL: TEXT`, as a command's diagnostics are. From then on it has
/// the time and the node's name, since several daemons often share a terminal.
void begin_run(const std::string& node);

void name_program(const std::string& program);

/// Control characters are escaped.
void info(std::string_view text);
void warning(std::string_view text);
void error(std::string_view text);

}  // namespace spindrift::apps::log
