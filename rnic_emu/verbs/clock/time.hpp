// The library that gives a program the fabric's time. It runs inside allocators and signal handlers, so
// outside timers.cpp it allocates nothing and takes no lock.
#pragma once

#include <algorithm>
#include <cerrno>
#include <ctime>

#include "rnic_emu/verbs/clock_page.hpp"
#include "rnic_emu/verbs/interpose.hpp"

namespace spindrift::rnic::verbs::clock {

using Nanoseconds = std::int64_t;

inline constexpr Nanoseconds second = 1'000'000'000;
inline constexpr Nanoseconds never = ClockPage::never;

/// Null in a program that no run has started. The first call sets everything up.
ClockPage* page();

/// The process's own time. Reading clocks, and CPU time if that counts, put it ahead of the fabric's.
Nanoseconds now();
/// The same as a program's call, which takes a little time, so that a loop which waits for the clock ends.
Nanoseconds read();
/// What that clock shows at the run's start. `never` for one that measures CPU time.
Nanoseconds start_of(clockid_t clock);

/// Lets the fabric's time reach the process's.
void catch_up();
/// Waits until something happens at the RNIC, or a while has passed.
void idle();
/// For a thread that seems to spin. It may only have stalled, so its first turns come soon.
void idle_as_spinner();
/// For a call that found nothing. After a run of them it idles.
void note_futile_call(unsigned weight);

/// Of this thread.
struct Tally {
    /// Into this library.
    std::uint64_t calls;
    /// Of system calls, by a nudge.
    std::uint64_t interruptions;
    /// That the program has handled.
    std::uint64_t signals;
    /// It is inside a wait of this library's.
    unsigned waits;
    /// The real deadline of a wait that no signal ends. A nudge moves it to the past.
    timespec* deadline;
};
Tally& tally();

/// Whether the call that has just failed was interrupted by a nudge, and by no signal of the program's own.
inline bool was_only_nudged(const Tally& before) {
    return errno == EINTR && tally().interruptions != before.interruptions &&
           tally().signals == before.signals;
}

/// Has the run nudge this thread at that time.
class Wakeup {
public:
    explicit Wakeup(Nanoseconds at);
    Wakeup(const Wakeup&) = delete;
    Wakeup& operator=(const Wakeup&) = delete;
    ~Wakeup();

    bool is_due() const { return page()->now >= at_; }

private:
    Nanoseconds at_;
};

/// Counts the signal and calls the program's handler. That may never return, so the wait that it interrupts
/// is put aside meanwhile.
void run_handler(sighandler_t handler, int number, siginfo_t* details, void* context);

/// Null if there is none left.
ClockPage::Sleeper* take_slot(std::int32_t thread);
void free_slot(ClockPage::Sleeper& slot);

/// Ends a program whose run has been killed.
void check_owner();

/// Calls `attempt` with real timeouts until it gives other than 0, or the deadline has come.
template <typename Attempt>
int wait_until(Nanoseconds deadline, Attempt attempt, Nanoseconds slice = second) {
    for (const Wakeup wakeup{deadline};; check_owner()) {
        const bool is_due = wakeup.is_due();
        const Tally earlier = tally();
        const int before = errno;
        const int result = attempt(is_due ? 0 : slice);
        if (result < 0 && was_only_nudged(earlier)) {
            errno = before;
        } else if (result != 0 || is_due) {
            return result;
        }
    }
}

/// False if a signal of the program's own ends it early.
bool sleep_until(Nanoseconds deadline);

/// A span of centuries is cut, so that sums do not overflow.
constexpr Nanoseconds nanoseconds_of(const timespec& time) {
    return std::min<Nanoseconds>(time.tv_sec, 4 * second) * second + time.tv_nsec;
}
constexpr timespec timespec_of(Nanoseconds time) {
    return {time / second, time % second};
}

/// Past any library.
long raw_syscall(long number, long a = 0, long b = 0, long c = 0, long d = 0, long e = 0, long f = 0);
Nanoseconds real_time(clockid_t clock);

// In signals.cpp.
void install_handlers();
/// A program may not block this library's signals.
sigset_t without_ours(sigset_t set);
/// For this thread, and those that it starts.
void trap_cycle_counter(bool traps);

}  // namespace spindrift::rnic::verbs::clock
