#include "apps/cli/command.hpp"

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstring>

#include <fmt/core.h>

#include "apps/cli/flags.hpp"
#include "common/capture/reader.hpp"
#include "common/config/document.hpp"
#include "common/driver/dpdk/settings.hpp"

namespace spindrift::apps {
namespace {

std::atomic<int> caught_signal = 0;
std::atomic<bool> is_reload_wanted = false;

int fail(const std::exception& error, ExitStatus status) {
    log::error_lines(error.what());
    return static_cast<int>(status);
}

void catch_stop_signals() {
    struct sigaction stop{};
    stop.sa_handler = [](int number) { caught_signal = number; };
    sigaction(SIGINT, &stop, nullptr);
    sigaction(SIGTERM, &stop, nullptr);
}

void catch_reload_signal() {
    struct sigaction reload{};
    reload.sa_handler = [](int /*number*/) { is_reload_wanted = true; };
    reload.sa_flags = SA_RESTART;
    sigaction(SIGHUP, &reload, nullptr);
}

}  // namespace

int run_command(std::string_view program, const std::function<ExitStatus()>& body) {
    try {
        log::name_program(std::string{program});
        return static_cast<int>(body());
    } catch (const WordChoices& completion) {
        return static_cast<int>(status_of(print(completion.choices + '\n')));
    } catch (const config::Error& error) {
        return fail(error, ExitStatus::bad_input);
    } catch (const capture::BadCapture& error) {
        return fail(error, ExitStatus::bad_input);
    } catch (const dpdk::Error& error) {
        return fail(error, ExitStatus::bad_input);
    } catch (const std::bad_alloc&) {
        return fail(
            std::runtime_error{"out of memory; a smaller fabric, or fewer flows at once, would need less"},
            ExitStatus::run_failed);
    } catch (const std::exception& error) {
        return fail(error, ExitStatus::run_failed);
    }
}

void ignore_write_signals() {
    std::signal(SIGPIPE, SIG_IGN);
    std::signal(SIGXFSZ, SIG_IGN);
}

void begin_run(const Options& options, const std::string& name, log::Level level) {
    catch_stop_signals();
    if (options.clock == Clock::live) {
        catch_reload_signal();
    }
    log::set_level(level);
    log::begin_run(name);
}

void report_capture_problems(std::span<const std::string> problems, Clock clock) {
    std::ranges::for_each(problems, log::error);
    if (!problems.empty() && clock != Clock::live) {
        throw std::runtime_error{"no results were written"};
    }
}

bool take_reload_request() {
    return is_reload_wanted.exchange(false);
}

int stop_signal() {
    return caught_signal;
}

bool print(std::string_view text) {
    if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0) {
        return true;
    }
    log::error(fmt::format("cannot write to standard output: {}", std::strerror(errno)));
    return false;
}

ExitStatus status_of(bool is_success) {
    return is_success ? ExitStatus::success : ExitStatus::run_failed;
}

void log_notes(std::span<const std::string> notes, log::Level level) {
    log::set_level(level);
    for (const std::string& note : notes) {
        log::info(note);
    }
}

std::string with_notes(std::string effective_config, std::span<const std::string> notes) {
    effective_config += notes.empty() ? "" : "\n# Input files\n";
    for (const std::string& note : notes) {
        effective_config += "#   " + note + '\n';
    }
    return effective_config;
}

std::string with_address_plan(std::string effective_config, std::span<const std::string> lines) {
    effective_config += "\n# Address plan\n";
    for (const std::string& line : lines) {
        effective_config += "#   " + line + '\n';
    }
    return effective_config;
}

std::filesystem::path output_path(const Options& options, const std::string& node) {
    return options.out.value_or(std::filesystem::path{"out"} / node);
}

}  // namespace spindrift::apps
