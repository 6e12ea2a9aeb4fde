// What every command does around its work: signals, standard output, errors and the exit status.
#pragma once

#include <functional>

#include "apps/daemon/options.hpp"
#include "apps/daemon/output_folder.hpp"

namespace spindrift::apps {

enum class ExitStatus : std::uint8_t { success = 0, run_failed = 1, bad_input = 2 };

ExitStatus status_of(bool is_success);

/// Logs what `body` throws, and gives the status that belongs to it.
int run_command(std::string_view program, const std::function<ExitStatus()>& body);

/// From here on SIGINT and SIGTERM only show in `stop_signal`, which is 0 until one has come.
void catch_signals();
int stop_signal();

/// From here on SIGHUP only shows in `take_reload_request`, once.
void catch_reload_signal();
bool take_reload_request();

/// To standard output. False, and an error logged, if that fails.
bool print(std::string_view text);

/// What `--check` prints.
std::string with_address_plan(std::string effective_config, std::span<const std::string> lines);

std::filesystem::path output_path(const Options& options, const std::string& node);

/// `--out`, or the default for a node or a scenario of this name. Throws `config::Error`.
OutputFolder open_output(const Options& options, const std::string& node);

}  // namespace spindrift::apps
