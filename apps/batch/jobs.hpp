// Runs commands as child processes, a few at a time.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace spindrift::apps::batch {

inline constexpr std::size_t max_jobs = 1024;

struct Job {
    /// The first word is the program's path.
    std::vector<std::string> command;
    /// Gets a copy of both its outputs, as far as the disk allows. They are then both in `Ending::errors`.
    std::filesystem::path log;
};

struct Ending {
    /// Only one of these two can be other than 0.
    int status = 0;
    int signal = 0;
    std::string output;
    std::string errors;

    bool is_success() const { return status == 0 && signal == 0; }
    /// The first error that it logged; empty if there is none.
    std::string cause() const;
};

std::string to_string(const Ending& ending);

/// Calls `make` just before each job starts, in order, and `ended` after it, or with what `make` threw. No
/// more start once `ended` gives false. SIGINT and SIGTERM are passed on, and a second one kills. Says
/// whether it was interrupted. No child outlives the call, or this process.
bool run_jobs(std::size_t count, std::size_t at_a_time, const std::function<Job(std::size_t)>& make,
              const std::function<bool(std::size_t, const Ending&)>& ended);

}  // namespace spindrift::apps::batch
