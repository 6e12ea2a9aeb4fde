// Starts a scenario's programs, sees them end, and under the virtual clock keeps them in step with the
// fabric.
#pragma once

#include <mutex>

#include "apps/programs/lockstep.hpp"
#include "apps/traffic/launcher.hpp"

namespace spindrift::apps {

class Programs {
public:
    struct Setup {
        std::filesystem::path logs;
        std::uint64_t seed = 0;
        bool is_live = false;
    };

    /// `stations` are the hosts that have programs, by their nodes, and must outlive it. Throws
    /// `config::Error`.
    Programs(Driver& driver, std::vector<Station> stations, Setup setup);
    Programs(const Programs&) = delete;
    Programs& operator=(const Programs&) = delete;
    ~Programs();

    /// As `Launcher`'s.
    void launch(const workload::ProgramJob& job, std::shared_ptr<workload::ProgramOutcome> outcome);

    /// In place of the driver's. A stop signal ends it early.
    void run_until(Time end);
    bool are_running() const { return !running_.empty() || has_queued_; }

    /// At the run's end. Those that it ends have not failed.
    void end_all();

private:
    struct Job {
        const workload::ProgramJob* keys;
        std::shared_ptr<workload::ProgramOutcome> outcome;
        /// By rank, or that of `mpirun`. 0 once it has ended.
        std::vector<pid_t> children;
        std::vector<std::string> errors;
    };

    void start_queued();
    void start(Job job);
    const Station& station_of(NodeId node) const {
        return *std::ranges::lower_bound(stations_, node, {}, &Station::node);
    }
    void reap();
    void reap(Job& job) const;
    void fail_all(const std::string& why);
    /// Says whether it has succeeded.
    bool conclude(Job& job, bool is_cut_short);

    Driver& driver_;
    std::vector<Station> stations_;
    Setup setup_;
    std::filesystem::path scratch_;
    PrivateNetwork network_;
    Tasks tasks_{network_};
    /// Null under the live clock.
    std::unique_ptr<Lockstep> lockstep_;

    std::mutex queue_lock_;
    std::vector<Job> queued_;
    std::atomic<bool> has_queued_ = false;
    std::vector<Job> running_;
    /// Why no more are started.
    std::string failure_;
};

}  // namespace spindrift::apps
