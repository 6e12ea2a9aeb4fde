// A polling thread, and the engines that it drives.
#pragma once

#include <atomic>
#include <mutex>
#include <thread>

#include "common/driver/dpdk/clock.hpp"
#include "common/driver/dpdk/eal.hpp"
#include "common/driver/dpdk/port.hpp"

namespace spindrift::dpdk {

/// Everything here but `post` is called by the control thread.
class Lcore {
public:
    /// `index` is below `max_lcores`, and unique among the lcores that run. No `cpus` means any.
    Lcore(unsigned index, Cpus cpus, Idle idle, std::unique_ptr<PacketPool> pool);
    ~Lcore();

    /// For this lcore's engines.
    PacketPool& pool() { return *pool_; }

    /// Before `start`. An lcore drives every engine that has a port on it.
    Port& add_port(Engine& engine, PortId id, std::size_t burst, const Wiring& wiring = {});

    void start(const TscClock& clock);

    /// Runs `job` on the lcore, between bursts, and waits for it. It may use that lcore's engines and ports.
    /// While the lcore is not running, it runs here. It throws what the job threw.
    void call(const std::function<void(Time)>& job);

    /// The same from any thread, without waiting.
    void post(std::function<void(Time)> job);

    /// In a job: the time that it has spent in rounds that moved a frame.
    Duration busy_time() const { return busy_time_; }

    /// Throws what stopped the lcore, if anything has.
    void check() const;

    void stop();

    /// Once stopped, returns the packets that the ports and the pool hold, and forgets the engines.
    void release();

private:
    struct Node {
        Engine* engine;
        std::vector<std::unique_ptr<Port>> ports;
    };
    struct Job;

    void run(const TscClock& clock);
    void poll(const TscClock& clock);
    bool poll_once(Time now);
    void run_jobs();
    void run_posted();
    void rest(Duration idle_for);
    Time next_event() const;

    std::unique_ptr<PacketPool> pool_;
    std::vector<Node> nodes_;
    std::unique_ptr<Ring<Job*>> jobs_;
    unsigned index_;
    Cpus cpus_;
    Idle idle_;
    Time now_;
    Duration busy_time_;
    bool is_stopping_ = false;
    std::exception_ptr failure_;
    std::atomic<bool> has_failed_ = false;
    std::atomic<bool> has_posted_ = false;
    std::mutex posted_lock_;
    std::vector<std::function<void(Time)>> posted_;
    std::thread thread_;
};

}  // namespace spindrift::dpdk
