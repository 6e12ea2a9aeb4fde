// A new program inherits the trap on `rdtsc` but not its handler, and the loader reads the counter at once.
// So every way to start one lifts the trap first.
#include <cstdarg>

#include <unistd.h>

#include "rnic_emu/verbs/clock/time.hpp"

namespace spindrift::rnic::verbs::clock {

using Words = char* const*;

// NOLINTBEGIN(bugprone-macro-parentheses): a call's list
#define SPINDRIFT_UNTRAPPED(Result, name, parameters, arguments) \
    SPINDRIFT_INTERPOSE(Result, name, parameters) {              \
        const auto real = SPINDRIFT_NEXT(name);                  \
        trap_cycle_counter(false);                               \
        Result result = real arguments;                          \
        trap_cycle_counter(true);                                \
        return result;                                           \
    }
// NOLINTEND(bugprone-macro-parentheses)

SPINDRIFT_UNTRAPPED(int, execve, (const char* file, Words words, Words variables), (file, words, variables))
SPINDRIFT_UNTRAPPED(int, execvpe, (const char* file, Words words, Words variables), (file, words, variables))
SPINDRIFT_UNTRAPPED(int, fexecve, (int file, Words words, Words variables), (file, words, variables))
SPINDRIFT_UNTRAPPED(int, execv, (const char* file, Words words), (file, words))
SPINDRIFT_UNTRAPPED(int, execvp, (const char* file, Words words), (file, words))
SPINDRIFT_UNTRAPPED(int, system, (const char* command), (command))
SPINDRIFT_UNTRAPPED(void*, popen, (const char* command, const char* mode), (command, mode))
SPINDRIFT_UNTRAPPED(int, posix_spawn,
                    (pid_t * child, const char* file, const void* actions, const void* attributes,
                     Words words, Words variables),
                    (child, file, actions, attributes, words, variables))
SPINDRIFT_UNTRAPPED(int, posix_spawnp,
                    (pid_t * child, const char* file, const void* actions, const void* attributes,
                     Words words, Words variables),
                    (child, file, actions, attributes, words, variables))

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
