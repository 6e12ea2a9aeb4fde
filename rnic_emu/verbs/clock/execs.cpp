// A new program inherits the trap on `rdtsc` but not its handler, and the loader reads the counter at once.
// So every way to start one lifts the trap first. It also passes on the run's variables, since a child in
// real time would be overtaken by its parent's timeouts.
#include <cstdarg>
#include <cstring>
#include <span>
#include <string_view>

#include <alloca.h>
#include <unistd.h>

#include "rnic_emu/verbs/clock/time.hpp"

namespace spindrift::rnic::verbs::clock {

using Words = char* const*;

namespace {

std::array<char*, 32> runs_variables;

std::span<char* const> all_of(Words words) {
    std::size_t count = 0;
    while (words != nullptr && words[count] != nullptr) {
        ++count;
    }
    return {words, count};
}

/// They are copied, because some programs write their title over their environment.
[[gnu::constructor]] void keep_runs_variables() {
    std::size_t count = 0;
    for (const std::string_view each : all_of(page() != nullptr ? environ : nullptr)) {
        if (count + 1 < runs_variables.size() &&
            (each.starts_with("SPINDRIFT_") || each.starts_with("LD_PRELOAD=") ||
             each.starts_with("ASAN_OPTIONS="))) {
            runs_variables[count++] = strndup(each.data(), each.size());
        }
    }
}

/// The list is on the stack, since the child of a `vfork` may not allocate.
template <typename Start>
auto start_with(Words given, Start start) {
    const std::span own = all_of(given);
    auto** const variables =
        static_cast<char**>(alloca((own.size() + runs_variables.size()) * sizeof(char*)));
    char** end = std::ranges::copy(own, variables).out;
    for (char* const ours : all_of(runs_variables.data())) {
        const std::string_view name{ours, std::strcspn(ours, "=") + 1};
        if (std::ranges::none_of(own, [&](std::string_view each) { return each.starts_with(name); })) {
            *end++ = ours;
        }
    }
    *end = nullptr;
    trap_cycle_counter(false);
    const auto result = start(variables);
    trap_cycle_counter(true);
    return result;
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): a call's list
#define SPINDRIFT_STARTING(Result, name, parameters, given, arguments)                              \
    SPINDRIFT_INTERPOSE(Result, name, parameters) {                                                 \
        const auto real = SPINDRIFT_NEXT(name);                                                     \
        return start_with(given, [&]([[maybe_unused]] Words variables) { return real arguments; }); \
    }
// NOLINTEND(bugprone-macro-parentheses)

SPINDRIFT_STARTING(int, execve, (const char* file, Words words, Words given), given, (file, words, variables))
SPINDRIFT_STARTING(int, execvpe, (const char* file, Words words, Words given), given,
                   (file, words, variables))
SPINDRIFT_STARTING(int, fexecve, (int file, Words words, Words given), given, (file, words, variables))
SPINDRIFT_STARTING(int, system, (const char* command), environ, (command))
SPINDRIFT_STARTING(void*, popen, (const char* command, const char* mode), environ, (command, mode))
SPINDRIFT_STARTING(int, posix_spawn,
                   (pid_t * child, const char* file, const void* actions, const void* attributes, Words words,
                    Words given),
                   given, (child, file, actions, attributes, words, variables))
SPINDRIFT_STARTING(int, posix_spawnp,
                   (pid_t * child, const char* file, const void* actions, const void* attributes, Words words,
                    Words given),
                   given, (child, file, actions, attributes, words, variables))

SPINDRIFT_INTERPOSE(int, execv, (const char* file, Words words)) {
    return interposed_execve(file, words, environ);
}

SPINDRIFT_INTERPOSE(int, execvp, (const char* file, Words words)) {
    return interposed_execvpe(file, words, environ);
}

namespace {

int exec_list(int (*exec)(const char*, Words, Words), const char* file, char* first, va_list rest,
              bool has_variables) {
    std::array<char*, 1024> words{first};
    for (std::size_t index = 1; words[index - 1] != nullptr; ++index) {
        if (index == words.size()) {
            errno = E2BIG;
            return -1;
        }
        words[index] = va_arg(rest, char*);
    }
    return exec(file, words.data(), has_variables ? va_arg(rest, Words) : environ);
}

}  // namespace

#define SPINDRIFT_LISTED(name, exec, has_variables)                           \
    SPINDRIFT_INTERPOSE(int, name, (const char* file, char* first, ...)) {    \
        va_list rest;                                                         \
        va_start(rest, first);                                                \
        const int result = exec_list(exec, file, first, rest, has_variables); \
        va_end(rest);                                                         \
        return result;                                                        \
    }

SPINDRIFT_LISTED(execl, interposed_execve, false)
SPINDRIFT_LISTED(execle, interposed_execve, true)
SPINDRIFT_LISTED(execlp, interposed_execvpe, false)

}  // namespace spindrift::rnic::verbs::clock
