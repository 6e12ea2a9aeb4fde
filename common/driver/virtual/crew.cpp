#include "common/driver/virtual/crew.hpp"

#include <chrono>
#include <system_error>
#include <utility>

namespace spindrift {
namespace {

/// Waking a thread takes longer than most rounds, so it sleeps only after a while. Until then it offers its
/// CPU to any thread that has work.
void wait_for_change(const std::atomic<std::uint32_t>& word, std::uint32_t from) {
    using Clock = std::chrono::steady_clock;
    constexpr std::chrono::milliseconds patience{2};
    for (const auto start = Clock::now(); word.load(std::memory_order_acquire) == from;) {
        Clock::now() - start < patience ? std::this_thread::yield() : word.wait(from);
    }
}

}  // namespace

Crew::Crew(std::size_t threads) : seats_(threads) {
    try {
        for (std::size_t own = 1; own < threads; ++own) {
            threads_.emplace_back([this, own] { serve(own); });
        }
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): the others take their tasks
    }
}

Crew::~Crew() {
    is_ending_ = true;
    ++round_;
    round_.notify_all();
    for (std::thread& thread : threads_) {
        thread.join();
    }
}

void Crew::run(const Task& task) {
    task_ = &task;
    unfinished_ = static_cast<std::uint32_t>(seats_.size());
    const Round round = ++round_;
    round_.notify_all();
    work(0, round);
    while (const std::uint32_t left = unfinished_) {
        wait_for_change(unfinished_, left);
    }
    for (Seat& seat : seats_) {
        if (seat.failure) {
            std::rethrow_exception(std::exchange(seat.failure, nullptr));
        }
    }
}

void Crew::serve(std::size_t own) {
    for (Round round = 0;; work(own, round)) {
        wait_for_change(round_, round);
        round = round_;
        if (is_ending_) {
            return;
        }
    }
}

void Crew::work(std::size_t own, Round round) {
    for (std::size_t step = 0; step < seats_.size(); ++step) {
        const std::size_t number = (own + step) % seats_.size();
        Seat& seat = seats_[number];
        if (Round last = round - 1; seat.begun != last || !seat.begun.compare_exchange_strong(last, round)) {
            continue;
        }
        try {
            (*task_)(number);
        } catch (...) {
            seat.failure = std::current_exception();
        }
        if (--unfinished_ == 0) {
            unfinished_.notify_one();
        }
    }
}

}  // namespace spindrift
