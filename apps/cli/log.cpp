#include "apps/cli/log.hpp"

#include <sstream>

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include "common/config/text.hpp"

namespace spindrift::apps::log {
namespace {

spdlog::level::level_enum least_level = spdlog::level::info;

spdlog::logger make_logger(const std::string& name, const std::string& pattern) {
    spdlog::logger made{name, std::make_shared<spdlog::sinks::stderr_sink_mt>()};
    made.set_pattern(pattern);
    made.set_level(least_level);
    return made;
}

spdlog::logger& logger() {
    static spdlog::logger current = make_logger("", "%l: %v");
    return current;
}

void write(spdlog::level::level_enum level, std::string_view text) {
    logger().log(level, spdlog::string_view_t{config::printable(text)});
}

}  // namespace

void name_program(const std::string& program) {
    logger() = make_logger(program, "%n: %l: %v");
}

void begin_run(const std::string& node) {
    logger() = make_logger(node, "%T.%e %n %l: %v");
}

void set_level(Level level) {
    constexpr std::array levels{spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
                                spdlog::level::err};
    logger().set_level(least_level = levels[static_cast<std::size_t>(level)]);
}

void debug(std::string_view text) {
    write(spdlog::level::debug, text);
}

void error_lines(const std::string& text) {
    std::istringstream lines{text};
    for (std::string line; std::getline(lines, line);) {
        error(line);
    }
}

void info(std::string_view text) {
    write(spdlog::level::info, text);
}

void warning(std::string_view text) {
    write(spdlog::level::warn, text);
}

void error(std::string_view text) {
    write(spdlog::level::err, text);
}

}  // namespace spindrift::apps::log
