// timerfd and POSIX timers. The kernel's timer stays unarmed until a thread of this library finds it due in
// the fabric's time, and lets it expire at once.
#include <mutex>

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "rnic_emu/verbs/clock/time.hpp"

namespace spindrift::rnic::verbs::clock {
namespace {

struct Name {
    /// -1 for a POSIX timer.
    int file = -1;
    timer_t id = nullptr;

    bool operator==(const Name&) const = default;
};

struct Timer {
    /// 0 in a free slot. A forked child has a copy of the table, and none of its timers.
    pid_t process = 0;
    Name name;
    Nanoseconds start_of_clock = 0;
    Nanoseconds due = never;
    Nanoseconds interval = 0;
};

std::mutex lock;
std::array<Timer, 1024> timers;
pid_t process_with_keeper;
/// The keeper's futex.
std::atomic<std::uint32_t> changes;

/// A signal's handler may set a timer too.
class Held {
public:
    Held() {
        sigset_t all{};
        sigfillset(&all);
        pthread_sigmask(SIG_BLOCK, &all, &before_);
        lock.lock();
    }
    Held(const Held&) = delete;
    Held& operator=(const Held&) = delete;
    ~Held() {
        lock.unlock();
        pthread_sigmask(SIG_SETMASK, &before_, nullptr);
    }

private:
    sigset_t before_{};
};

int set_real(const Name& name, int flags, const itimerspec* wanted, itimerspec* old) {
    return name.file >= 0 ? SPINDRIFT_NEXT_AS(int(int, int, const itimerspec*, itimerspec*), timerfd_settime)(
                                name.file, flags, wanted, old)
                          : SPINDRIFT_NEXT_AS(int(timer_t, int, const itimerspec*, itimerspec*),
                                              timer_settime)(name.id, flags, wanted, old);
}

Timer* find(const Name& name) {
    const pid_t process = getpid();
    auto* const found = std::ranges::find_if(
        timers, [&](const Timer& each) { return each.process == process && each.name == name; });
    return found != timers.end() ? found : nullptr;
}

void forget(const Name& name) {
    const Held held;
    if (Timer* timer = find(name)) {
        *timer = {};
    }
}

/// One that measures CPU time, or finds the table full, stays the kernel's.
void remember(const Name& name, clockid_t clock) {
    forget(name);
    const Held held;
    const pid_t process = getpid();
    auto* const free =
        std::ranges::find_if(timers, [&](const Timer& each) { return each.process != process; });
    if (free != timers.end() && start_of(clock) != never) {
        *free = {process, name, start_of(clock)};
    }
}

/// Gives the time of the next. Without one the keeper has to end, or it would keep its process alive.
Nanoseconds expire_due() {
    constexpr Nanoseconds interrupt_time = 200'000;
    const Held held;
    Nanoseconds next = never;
    for (Timer& timer : timers) {
        if (timer.process == process_with_keeper && timer.due <= page()->now) {
            const itimerspec at_once{.it_value = {0, 1}};
            const bool repeats = set_real(timer.name, 0, &at_once, nullptr) == 0 && timer.interval > 0;
            timer.due = repeats
                            ? timer.due + ((page()->now - timer.due) / timer.interval + 1) * timer.interval
                            : never;
            // Time must stand still until the kernel has told the program.
            for (const Nanoseconds end = real_time(CLOCK_THREAD_CPUTIME_ID) + interrupt_time;
                 real_time(CLOCK_THREAD_CPUTIME_ID) < end;) {
            }
        }
        next = timer.process == process_with_keeper ? std::min(next, timer.due) : next;
    }
    process_with_keeper = next != never ? process_with_keeper : 0;
    return next;
}

void* keep_timers(void* /*nothing*/) {
    ++tally().waits;
    for (;;) {
        const std::uint32_t seen = changes;
        const Nanoseconds next = expire_due();
        if (next == never) {
            return nullptr;
        }
        wait_until(next, [&](Nanoseconds slice) {
            const timespec length = timespec_of(slice);
            const long result = raw_syscall(SYS_futex, reinterpret_cast<long>(&changes), FUTEX_WAIT_PRIVATE,
                                            seen, reinterpret_cast<long>(&length));
            return result < 0 && errno == ETIMEDOUT ? 0 : 1;
        });
    }
}

void start_keeper() {
    // The program's signals are for its own threads.
    sigset_t others{};
    sigfillset(&others);
    others = without_ours(others);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setsigmask_np(&attributes, &others);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_t keeper{};
    pthread_create(&keeper, &attributes, keep_timers, nullptr);
    pthread_attr_destroy(&attributes);
}

itimerspec state_of(const Timer& timer) {
    return {timespec_of(timer.interval),
            timespec_of(timer.due != never ? std::max<Nanoseconds>(timer.due - now(), 1) : 0)};
}

int set(const Name& name, int flags, const itimerspec* wanted, itimerspec* old) {
    const Nanoseconds time = page() != nullptr ? read() : 0;
    const Held held;
    Timer* const timer = find(name);
    if (timer == nullptr || wanted == nullptr) {
        return set_real(name, flags, wanted, old);
    }
    // That also takes back an expiry which has not been read.
    if (const itimerspec off{}; set_real(name, 0, &off, nullptr) != 0) {
        return -1;
    }
    if (old != nullptr) {
        *old = state_of(*timer);
    }
    const Nanoseconds value = nanoseconds_of(wanted->it_value);
    const Nanoseconds origin = (flags & TIMER_ABSTIME) != 0 ? -timer->start_of_clock : time;
    timer->due = value > 0 ? origin + value : never;
    timer->interval = nanoseconds_of(wanted->it_interval);
    if (process_with_keeper != timer->process) {
        process_with_keeper = timer->process;
        start_keeper();
    }
    ++changes;
    raw_syscall(SYS_futex, reinterpret_cast<long>(&changes), FUTEX_WAKE_PRIVATE, 1);
    return 0;
}

int correct(const Name& name, int result, itimerspec* state) {
    const Held held;
    if (const Timer* timer = find(name); timer != nullptr && result == 0) {
        *state = state_of(*timer);
    }
    return result;
}

[[gnu::constructor]] void guard_forks() {
    pthread_atfork([] { lock.lock(); }, [] { lock.unlock(); }, [] { lock.unlock(); });
}

}  // namespace

SPINDRIFT_INTERPOSE(int, timerfd_create, (clockid_t clock, int flags)) {
    const int file = SPINDRIFT_NEXT(timerfd_create)(clock, flags);
    if (file >= 0) {
        remember({file}, clock);
    }
    return file;
}

SPINDRIFT_INTERPOSE(int, timerfd_settime, (int file, int flags, const itimerspec* wanted, itimerspec* old)) {
    return file >= 0 ? set({file}, flags, wanted, old) : (errno = EBADF, -1);
}

SPINDRIFT_INTERPOSE(int, timerfd_gettime, (int file, itimerspec* state)) {
    return correct({file}, SPINDRIFT_NEXT(timerfd_gettime)(file, state), state);
}

SPINDRIFT_INTERPOSE(int, timer_create, (clockid_t clock, sigevent* event, timer_t* id)) {
    // The C library's threads for SIGEV_THREAD block every signal, so the trap would kill them.
    trap_cycle_counter(false);
    const int result = SPINDRIFT_NEXT(timer_create)(clock, event, id);
    trap_cycle_counter(true);
    if (result == 0) {
        remember({.id = *id}, clock);
    }
    return result;
}

SPINDRIFT_INTERPOSE(int, timer_settime, (timer_t id, int flags, const itimerspec* wanted, itimerspec* old)) {
    return set({.id = id}, flags, wanted, old);
}

SPINDRIFT_INTERPOSE(int, timer_gettime, (timer_t id, itimerspec* state)) {
    return correct({.id = id}, SPINDRIFT_NEXT(timer_gettime)(id, state), state);
}

SPINDRIFT_INTERPOSE(int, timer_delete, (timer_t id)) {
    forget({.id = id});
    return SPINDRIFT_NEXT(timer_delete)(id);
}

}  // namespace spindrift::rnic::verbs::clock
