// The clocks, the sleeps and the alarm.
#include <poll.h>
#include <sys/time.h>
#include <unistd.h>

#include "rnic_emu/verbs/clock/time.hpp"

namespace spindrift::rnic::verbs::clock {
namespace {

constexpr Nanoseconds microsecond = 1000;

timeval timeval_of(Nanoseconds time) {
    return {time / second, time % second / microsecond};
}

Nanoseconds nanoseconds_of(const timeval& time) {
    return clock::nanoseconds_of({time.tv_sec, time.tv_usec * microsecond});
}

/// The process's alarm, if one is set.
ClockPage::Sleeper* find_alarm() {
    for (std::uint32_t index = 0; index < page()->sleepers_used; ++index) {
        if (ClockPage::Sleeper& slot = page()->sleepers[index];
            slot.until != 0 && slot.thread == 0 && slot.process == getpid()) {
            return &slot;
        }
    }
    return nullptr;
}

itimerval state_of(const ClockPage::Sleeper* alarm) {
    return alarm != nullptr ? itimerval{timeval_of(alarm->interval),
                                        timeval_of(std::max(alarm->until - now(), microsecond))}
                            : itimerval{};
}

}  // namespace

bool sleep_until(Nanoseconds deadline) {
    return wait_until(deadline, [](Nanoseconds slice) {
               const timespec length = timespec_of(slice);
               return SPINDRIFT_NEXT_AS(int(pollfd*, nfds_t, const timespec*, const sigset_t*), ppoll)(
                   nullptr, 0, &length, nullptr);
           }) == 0;
}

SPINDRIFT_INTERPOSE(int, clock_gettime, (clockid_t clock, timespec* time)) {
    constexpr Nanoseconds coarse = 4'000'000;
    const Nanoseconds start = start_of(clock);
    if (start == never) {
        return SPINDRIFT_NEXT(clock_gettime)(clock, time);
    }
    // The verbs library reads the coarse one in every call, which is to cost nothing.
    const Nanoseconds since = clock == CLOCK_MONOTONIC_COARSE ? now() / coarse * coarse : read();
    *time = timespec_of(start + since);
    return 0;
}

SPINDRIFT_INTERPOSE(int, gettimeofday, (timeval * time, void* zone)) {
    if (page() == nullptr || time == nullptr) {
        return SPINDRIFT_NEXT(gettimeofday)(time, zone);
    }
    *time = timeval_of(start_of(CLOCK_REALTIME) + read());
    return zone != nullptr ? SPINDRIFT_NEXT(gettimeofday)(nullptr, zone) : 0;
}

SPINDRIFT_INTERPOSE(time_t, time, (time_t* result)) {
    timespec time{};
    interposed_clock_gettime(CLOCK_REALTIME, &time);
    return result != nullptr ? *result = time.tv_sec : time.tv_sec;
}

/// qperf times its tests by it.
SPINDRIFT_INTERPOSE(clock_t, times, (void* cpu_times)) {
    const clock_t real = SPINDRIFT_NEXT(times)(cpu_times);
    return page() != nullptr ? (start_of(CLOCK_MONOTONIC) + read()) / (second / sysconf(_SC_CLK_TCK)) : real;
}

SPINDRIFT_INTERPOSE(int, timespec_get, (timespec * time, int base)) {
    return base == TIME_UTC && interposed_clock_gettime(CLOCK_REALTIME, time) == 0 ? base : 0;
}

SPINDRIFT_INTERPOSE(int, clock_nanosleep,
                    (clockid_t clock, int flags, const timespec* wanted, timespec* left)) {
    const Nanoseconds start = start_of(clock);
    if (start == never || wanted == nullptr || wanted->tv_sec < 0 || wanted->tv_nsec < 0 ||
        wanted->tv_nsec >= second) {
        return SPINDRIFT_NEXT(clock_nanosleep)(clock, flags, wanted, left);
    }
    const bool is_absolute = (flags & TIMER_ABSTIME) != 0;
    const Nanoseconds deadline = clock::nanoseconds_of(*wanted) + (is_absolute ? -start : read());
    if (sleep_until(deadline)) {
        return 0;
    }
    if (left != nullptr && !is_absolute) {
        *left = timespec_of(std::max<Nanoseconds>(deadline - now(), 0));
    }
    return EINTR;
}

SPINDRIFT_INTERPOSE(int, nanosleep, (const timespec* wanted, timespec* left)) {
    const int error = interposed_clock_nanosleep(CLOCK_MONOTONIC, 0, wanted, left);
    return error == 0 ? 0 : (errno = error, -1);
}

SPINDRIFT_INTERPOSE(int, thrd_sleep, (const timespec* wanted, timespec* left)) {
    const int error = interposed_clock_nanosleep(CLOCK_MONOTONIC, 0, wanted, left);
    return error == 0 ? 0 : (error == EINTR ? -1 : -2);
}

SPINDRIFT_INTERPOSE(int, usleep, (useconds_t length)) {
    const timespec wanted = timespec_of(length * microsecond);
    return interposed_nanosleep(&wanted, nullptr);
}

SPINDRIFT_INTERPOSE(unsigned, sleep, (unsigned length)) {
    timespec left{length, 0};
    return interposed_nanosleep(&left, &left) == 0 ? 0 : static_cast<unsigned>(left.tv_sec);
}

/// The verbs library yields after every eighth empty poll.
SPINDRIFT_INTERPOSE(int, sched_yield, ()) {
    if (page() == nullptr) {
        return SPINDRIFT_NEXT(sched_yield)();
    }
    note_futile_call(8);
    return 0;
}

SPINDRIFT_INTERPOSE(int, setitimer, (int which, const itimerval* wanted, itimerval* old)) {
    if (page() == nullptr || which != ITIMER_REAL) {
        return SPINDRIFT_NEXT(setitimer)(which, wanted, old);
    }
    const itimerval next = wanted != nullptr ? *wanted : itimerval{};
    ClockPage::Sleeper* const earlier = find_alarm();
    const itimerval before = state_of(earlier);
    if (earlier != nullptr) {
        free_slot(*earlier);
    }
    if (ClockPage::Sleeper* slot = nanoseconds_of(next.it_value) > 0 ? take_slot(0) : nullptr) {
        slot->interval = nanoseconds_of(next.it_interval);
        slot->until = now() + nanoseconds_of(next.it_value);
    }
    if (old != nullptr) {
        *old = before;
    }
    return 0;
}

SPINDRIFT_INTERPOSE(int, getitimer, (int which, itimerval* state)) {
    if (page() == nullptr || which != ITIMER_REAL || state == nullptr) {
        return SPINDRIFT_NEXT(getitimer)(which, state);
    }
    *state = state_of(find_alarm());
    return 0;
}

SPINDRIFT_INTERPOSE(useconds_t, ualarm, (useconds_t length, useconds_t interval)) {
    itimerval timer{timeval_of(interval * microsecond), timeval_of(length * microsecond)};
    interposed_setitimer(ITIMER_REAL, &timer, &timer);
    return static_cast<useconds_t>(nanoseconds_of(timer.it_value) / microsecond);
}

SPINDRIFT_INTERPOSE(unsigned, alarm, (unsigned length)) {
    itimerval timer{.it_value = {length, 0}};
    interposed_setitimer(ITIMER_REAL, &timer, &timer);
    return static_cast<unsigned>(timer.it_value.tv_sec + (timer.it_value.tv_usec > 0 ? 1 : 0));
}

}  // namespace spindrift::rnic::verbs::clock
