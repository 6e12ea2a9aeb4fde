#include "common/driver/dpdk/lcore.hpp"

#include <algorithm>
#include <future>
#include <utility>

#include <rte_lcore.h>
#include <rte_pause.h>
#include <sys/prctl.h>

#include "common/driver/dpdk/ring.hpp"

namespace spindrift::dpdk {
namespace {

/// Spinning is only for the gaps within a stream: the poller that we wait for may need this very CPU.
constexpr Duration spin_time = microseconds(2);
constexpr Duration yield_time = microseconds(500);
/// A sleep is this fraction of the time already idle, so it adds little to a wait that was long anyway.
constexpr std::int64_t sleep_divisor = 8;
constexpr Duration longest_sleep = milliseconds(1);
constexpr Duration shortest_sleep = microseconds(20);

}  // namespace

struct Lcore::Job : std::packaged_task<void(Time)> {
    using packaged_task::packaged_task;
};

Lcore::Lcore(unsigned index, Cpus cpus, Idle idle, std::unique_ptr<PacketPool> pool)
    : pool_(std::move(pool)),
      jobs_(std::make_unique<Ring<Job*>>(2)),
      index_(index),
      cpus_(std::move(cpus)),
      idle_(idle) {}

Lcore::~Lcore() {
    stop();
}

Port& Lcore::add_port(Engine& engine, PortId id, std::size_t burst, const Wiring& wiring) {
    auto node = std::ranges::find(nodes_, &engine, &Node::engine);
    if (node == nodes_.end()) {
        node = nodes_.insert(node, Node{&engine});
    }
    return *node->ports.emplace_back(std::make_unique<Port>(engine, id, *pool_, burst, wiring));
}

void Lcore::poll(const TscClock& clock) {
    Time last_work;
    while (!is_stopping_) {
        const Time before = std::exchange(now_, std::max(now_, clock.now()));
        busy_time_ += last_work == Time::never() ? now_ - before : Duration{};
        if (poll_once(now_)) {
            last_work = Time::never();
        } else {
            last_work = std::min(last_work, now_);
            rest(now_ - last_work);
        }
        if (has_posted_.load(std::memory_order_relaxed)) [[unlikely]] {
            run_posted();
            last_work = Time::never();
        }
        if (!jobs_->empty()) [[unlikely]] {
            run_jobs();
        }
    }
}

/// Waiting for room in a full TX ring counts as idle: only another poller can make some.
inline bool Lcore::poll_once(Time now) {
    bool has_worked = false;
    for (const auto& [engine, ports] : nodes_) {
        for (const auto& port : ports) {
            has_worked |= port->receive(now);
        }
        if (engine->next_deadline() <= now) {
            engine->advance(now);
        }
        // All ports may have received for the same one, so each may send as much as all of them.
        for (const auto& port : ports) {
            has_worked |= port->transmit(now, ports.size());
        }
    }
    return has_worked;
}

void Lcore::rest(Duration idle_for) {
    if (idle_ == Idle::spin || idle_for < spin_time) {
        rte_pause();
        return;
    }
    if (idle_ == Idle::sleep && idle_for >= yield_time) {
        const Time wake = std::min(next_event(), now_ + std::min(idle_for / sleep_divisor, longest_sleep));
        if (wake >= now_ + shortest_sleep) {
            std::this_thread::sleep_for(std::chrono::nanoseconds{(wake - now_).nanoseconds()});
            return;
        }
    }
    std::this_thread::yield();
}

Time Lcore::next_event() const {
    Time next = Time::never();
    for (const auto& [engine, ports] : nodes_) {
        next = std::min(next, engine->next_deadline());
        for (const auto& port : ports) {
            next = std::min(next, port->next_event());
        }
    }
    return next;
}

void Lcore::run_jobs() {
    for (Job* next = nullptr; jobs_->pop({&next, 1}) == 1;) {
        // The caller's copy goes away as soon as the job is done, so take it over first.
        Job job = std::move(*next);
        job(now_);
    }
}

void Lcore::post(std::function<void(Time)> job) {
    const std::scoped_lock lock{posted_lock_};
    posted_.push_back(std::move(job));
    has_posted_ = true;
}

void Lcore::run_posted() {
    std::unique_lock lock{posted_lock_};
    has_posted_ = false;
    const auto jobs = std::exchange(posted_, {});
    lock.unlock();
    for (const auto& job : jobs) {
        job(now_);
    }
}

void Lcore::run(const TscClock& clock) {
    pthread_setname_np(pthread_self(), ("lcore" + std::to_string(index_)).c_str());
    prctl(PR_SET_TIMERSLACK, 1000);
    try {
        if (!cpus_.empty() && !run_on(cpus_)) {
            throw Error{"an lcore lost its CPU before it could start"};
        }
        // This gives the thread its own mempool caches. It fails without an EAL, where there are none.
        rte_thread_register();
        poll(clock);
    } catch (...) {
        failure_ = std::current_exception();
        has_failed_ = true;
    }
    while (!is_stopping_) {
        run_jobs();
        std::this_thread::sleep_for(std::chrono::milliseconds{1});
    }
    rte_thread_unregister();
}

void Lcore::start(const TscClock& clock) {
    thread_ = std::thread{[this, clock] { run(clock); }};
}

void Lcore::call(const std::function<void(Time)>& job) {
    if (!thread_.joinable()) {
        job(now_);
        return;
    }
    Job task{job};
    std::future<void> done = task.get_future();
    jobs_->push(std::array{&task});
    done.get();
}

void Lcore::check() const {
    if (has_failed_) {
        std::rethrow_exception(failure_);
    }
}

void Lcore::stop() {
    if (thread_.joinable()) {
        call([this](Time /*now*/) { is_stopping_ = true; });
        thread_.join();
    }
}

void Lcore::release() {
    nodes_.clear();
    pool_->flush();
}

}  // namespace spindrift::dpdk
