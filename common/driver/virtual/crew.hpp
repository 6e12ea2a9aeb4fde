// Threads that do a few tasks together, again and again, in rounds of some microseconds.
#pragma once

#include <atomic>
#include <exception>
#include <functional>
#include <thread>
#include <vector>

#include "common/core/prefetch.hpp"

namespace spindrift {

/// Each thread has a task of its own, for its cache's sake, and then takes any that nobody has begun. So a
/// round never waits for a thread that has no CPU, unless it has lost it in the middle of a task.
class Crew {
public:
    using Task = std::function<void(std::size_t)>;

    /// The caller of `run` is one of them.
    explicit Crew(std::size_t threads);
    Crew(const Crew&) = delete;
    Crew& operator=(const Crew&) = delete;
    ~Crew();

    /// Calls `task` once for each thread's number, and waits for all. Throws what the first of them threw.
    void run(const Task& task);

private:
    using Round = std::uint32_t;

    struct alignas(cache_line) Seat {
        std::atomic<Round> begun = 0;
        std::exception_ptr failure;
    };

    void serve(std::size_t own);
    void work(std::size_t own, Round round);

    std::vector<Seat> seats_;
    alignas(cache_line) std::atomic<Round> round_ = 0;
    std::atomic<bool> is_ending_ = false;
    const Task* task_ = nullptr;
    alignas(cache_line) std::atomic<std::uint32_t> unfinished_ = 0;
    std::vector<std::thread> threads_;
};

}  // namespace spindrift
