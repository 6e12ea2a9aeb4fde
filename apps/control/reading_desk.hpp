// Gets readings for other threads. Only the control thread may call the lcores.
#pragma once

#include <condition_variable>
#include <mutex>
#include <utility>

#include "apps/control/readings.hpp"

namespace spindrift::apps {

class ReadingDesk {
public:
    /// Waits for fresh ones. Null if the control thread no longer gives any.
    std::shared_ptr<const Readings> ask() {
        std::unique_lock lock{mutex_};
        is_wanted_ = true;
        const std::uint64_t seen = generation_;
        answered_.wait_for(lock, std::chrono::seconds{5}, [&] { return generation_ != seen || is_closed_; });
        return generation_ != seen ? latest_ : nullptr;
    }

    /// On the control thread.
    void serve(const std::function<Readings()>& take) {
        const std::lock_guard lock{mutex_};
        if (std::exchange(is_wanted_, false)) {
            latest_ = std::make_shared<const Readings>(take());
            ++generation_;
            answered_.notify_all();
        }
    }

    void close() {
        const std::lock_guard lock{mutex_};
        is_closed_ = true;
        answered_.notify_all();
    }

private:
    std::mutex mutex_;
    std::condition_variable answered_;
    std::shared_ptr<const Readings> latest_;
    std::uint64_t generation_ = 0;
    bool is_wanted_ = false;
    bool is_closed_ = false;
};

/// Answers DPDK's telemetry under /spindrift from now on, for the rest of the process.
void serve_telemetry(std::shared_ptr<ReadingDesk> desk);

/// It serves for as long as the result lives. Throws `config::Error` if it cannot listen.
std::shared_ptr<void> serve_prometheus(std::shared_ptr<ReadingDesk> desk, const wire::IpAddress& address,
                                       std::uint16_t port);

}  // namespace spindrift::apps
