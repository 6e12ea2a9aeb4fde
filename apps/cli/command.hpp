// What every command does around its work: signals, standard output, errors and the exit status.
#pragma once

#include <functional>

#include "apps/cli/log.hpp"
#include "apps/cli/options.hpp"

namespace spindrift::apps {

enum class ExitStatus : std::uint8_t { success = 0, run_failed = 1, bad_input = 2 };

ExitStatus status_of(bool is_success);

/// Logs what `body` throws, and gives the status that belongs to it.
int run_command(std::string_view program, const std::function<ExitStatus()>& body);

/// A peer that is gone, or a file that cannot grow, then gives an error that can be reported.
void ignore_write_signals();

/// Sets up the log of a node or a scenario of this name. From here on SIGINT and SIGTERM only show in
/// `stop_signal`, and under the live clock SIGHUP only in `take_reload_request`.
void begin_run(const Options& options, const std::string& name, log::Level level);

/// Logs them. Under the virtual clock, where a run can be repeated, it throws: the earlier result is worth
/// more than one with an incomplete capture.
void report_capture_problems(std::span<const std::string> problems, Clock clock);

/// 0 until one has come.
int stop_signal();
/// True once after a SIGHUP.
bool take_reload_request();

/// To standard output. False, and an error logged, if that fails.
bool print(std::string_view text);

/// Says how a run's input files were read. `--check` has that in its output instead.
void log_notes(std::span<const std::string> notes, log::Level level);
std::string with_notes(std::string effective_config, std::span<const std::string> notes);

/// What `--check` prints.
std::string with_address_plan(std::string effective_config, std::span<const std::string> lines);

/// `--out`, or the default for a node or a scenario of this name.
std::filesystem::path output_path(const Options& options, const std::string& node);

}  // namespace spindrift::apps
