// Every thread of a run's programs, as /proc shows it: whether any can still run, and for how long they have.
#pragma once

#include <chrono>
#include <map>
#include <set>

#include "apps/programs/network.hpp"

namespace spindrift::apps {

class Tasks {
public:
    explicit Tasks(const PrivateNetwork& network);

    /// None of them can run, and none has while it looked, so none will until something outside wakes it.
    bool are_at_rest();
    /// Asks each that can run whether it only spins.
    void nudge_runners();

    /// The CPU time that each process which can run has used since the last call, or since it last could not.
    /// The least of them, so one that the scheduler has set aside holds the others back.
    std::chrono::nanoseconds take_common_cpu_time();

    bool has(pid_t process) const { return processes_.contains(process); }
    std::size_t count() const { return threads_.size(); }

    /// Asks them to end, and after a moment kills what is left.
    void end_all();

private:
    struct Thread {
        pid_t process;
        os::Descriptor status;
        os::Descriptor system_call;
    };

    struct Process {
        clockid_t clock;
        /// At the last `total_cpu_time`.
        std::chrono::nanoseconds used{};
        std::chrono::nanoseconds counted{};
    };

    enum class State : std::uint8_t { can_run, waits, gone };

    /// Says whether there are any.
    bool find_new();
    void add(pid_t task);
    pid_t last_id() const;
    static State state_of(const Thread& thread);
    std::vector<pid_t> find_runners(bool wants_all);
    std::chrono::nanoseconds total_cpu_time();

    const PrivateNetwork& network_;
    os::Descriptor load_;
    pid_t seen_up_to_;
    /// Given out, and not in /proc: gone already, or still being made.
    std::set<pid_t> doubtful_;
    std::map<pid_t, Thread> threads_;
    std::map<pid_t, Process> processes_;
    /// It is looked at first.
    pid_t last_runner_ = 0;
};

}  // namespace spindrift::apps
