#include "apps/daemon/log.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include "common/config/text.hpp"

namespace spindrift::apps::log {
namespace {

spdlog::logger make_logger(const std::string& name, const std::string& pattern) {
    spdlog::logger made{name, std::make_shared<spdlog::sinks::stderr_sink_mt>()};
    made.set_pattern(pattern);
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
