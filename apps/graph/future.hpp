// Coroutines for the program of one rank. One begins when it is called, and its `Future` says when it has
// ended.
#pragma once

#include <coroutine>
#include <list>
#include <memory>
#include <vector>

#include "common/core/ring_queue.hpp"

namespace spindrift::apps::graph {

class Future;

/// Owns the coroutines that have it, or what converts to it, as their first parameter.
class Scheduler {
public:
    Scheduler() = default;
    Scheduler(const Scheduler&) = delete;
    Scheduler& operator=(const Scheduler&) = delete;
    virtual ~Scheduler() { abandon(); }

    /// Those who wait for it go on at the next `run`, so a long chain takes no stack.
    void complete(const Future& future);

protected:
    void run() {
        while (!ready_.empty()) {
            ready_.pop_front().resume();
        }
    }

    /// Destroys all that have not ended. Nothing may be completed afterwards.
    void abandon() {
        ready_.clear();
        while (!frames_.empty()) {
            frames_.back().destroy();
        }
    }

private:
    friend Future;

    RingQueue<std::coroutine_handle<>> ready_;
    std::list<std::coroutine_handle<>> frames_;
};

class [[nodiscard]] Future {
public:
    /// One that is complete.
    Future() = default;
    static Future pending() { return Future{std::make_shared<State>()}; }

    bool is_complete() const { return !state_ || state_->is_complete; }

    bool await_ready() const { return is_complete(); }
    void await_suspend(std::coroutine_handle<> waiter) const { state_->waiters.push_back(waiter); }
    void await_resume() const {}

    /// Of a coroutine that nobody waits for.
    void let_run() const {}

    class promise_type;  // NOLINT(readability-identifier-naming): the language gives the name

private:
    friend Scheduler;

    struct State {
        bool is_complete = false;
        std::vector<std::coroutine_handle<>> waiters;
    };

    explicit Future(std::shared_ptr<State> state) : state_(std::move(state)) {}

    std::shared_ptr<State> state_;
};

class Future::promise_type {
public:
    template <typename... Others>
    explicit promise_type(Scheduler& scheduler, const Others&... /*others*/)
        : scheduler_(scheduler),
          place_(scheduler.frames_.insert(scheduler.frames_.end(),
                                          std::coroutine_handle<promise_type>::from_promise(*this))) {}
    promise_type(const promise_type&) = delete;
    promise_type& operator=(const promise_type&) = delete;
    ~promise_type() { scheduler_.frames_.erase(place_); }

    Future get_return_object() const { return future_; }
    std::suspend_never initial_suspend() const noexcept { return {}; }
    std::suspend_never final_suspend() const noexcept { return {}; }
    void return_void() const { scheduler_.complete(future_); }
    /// Only a lack of memory can throw, and a coroutine that has half ended cannot be cleaned up.
    [[noreturn]] void unhandled_exception() const { std::terminate(); }

private:
    Scheduler& scheduler_;
    std::list<std::coroutine_handle<>>::iterator place_;
    Future future_ = pending();
};

inline void Scheduler::complete(const Future& future) {
    if (!future.is_complete()) {
        future.state_->is_complete = true;
        for (const std::coroutine_handle<> waiter : future.state_->waiters) {
            ready_.push_back(waiter);
        }
    }
}

}  // namespace spindrift::apps::graph
