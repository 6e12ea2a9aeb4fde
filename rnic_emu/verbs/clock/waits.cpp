// The calls that wait for something else, and have a timeout.
#include <optional>

#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/syscall.h>

#include "rnic_emu/verbs/clock/time.hpp"

namespace spindrift::rnic::verbs::clock {
namespace {

constexpr Nanoseconds millisecond = 1'000'000;

/// `attempt` takes a real timeout and the signal mask, and gives 0 if nothing is ready.
template <typename Attempt>
int wait_for(const timespec* timeout, const sigset_t* given, Attempt attempt) {
    const sigset_t mask = given != nullptr ? without_ours(*given) : sigset_t{};
    const auto once = [&](Nanoseconds slice) {
        return attempt(timespec_of(slice), given != nullptr ? &mask : nullptr);
    };
    const Nanoseconds length = timeout != nullptr ? nanoseconds_of(*timeout) : never;
    const int result = wait_until(length > 0 && length != never ? read() + length : length, once);
    if (result == 0 && length <= 0) {
        note_futile_call(2);
    }
    return result;
}

template <typename Call>
int with_milliseconds(int length, Call call) {
    const timespec timeout = timespec_of(length * millisecond);
    return call(length >= 0 ? &timeout : nullptr);
}

timespec real_deadline(Nanoseconds slice) {
    return timespec_of(real_time(CLOCK_MONOTONIC) + slice);
}

/// For a call that goes on after a signal. The C library then reads its deadline again.
template <typename Call>
int wait_once(const Wakeup& wakeup, Call call) {
    timespec until = real_deadline(wakeup.is_due() ? 0 : second);
    tally().deadline = &until;
    const int error = call(&until);
    tally().deadline = nullptr;
    check_owner();
    return error;
}

}  // namespace

SPINDRIFT_INTERPOSE(int, ppoll,
                    (pollfd * files, nfds_t count, const timespec* timeout, const sigset_t* given)) {
    const auto real = SPINDRIFT_NEXT(ppoll);
    return page() == nullptr ? real(files, count, timeout, given)
                             : wait_for(timeout, given, [&](const timespec& slice, const sigset_t* mask) {
                                   return real(files, count, &slice, mask);
                               });
}

SPINDRIFT_INTERPOSE(int, poll, (pollfd * files, nfds_t count, int length)) {
    return with_milliseconds(
        length, [&](const timespec* timeout) { return interposed_ppoll(files, count, timeout, nullptr); });
}

/// What `poll` becomes under _FORTIFY_SOURCE.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming): the C library's name
SPINDRIFT_INTERPOSE(int, __poll_chk, (pollfd * files, nfds_t count, int length, std::size_t /*room*/)) {
    return interposed_poll(files, count, length);
}

// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming): the C library's name
SPINDRIFT_INTERPOSE(int, __ppoll_chk,
                    (pollfd * files, nfds_t count, const timespec* timeout, const sigset_t* given,
                     std::size_t /*room*/)) {
    return interposed_ppoll(files, count, timeout, given);
}

SPINDRIFT_INTERPOSE(int, epoll_pwait2,
                    (int epoll, epoll_event* events, int most, const timespec* timeout,
                     const sigset_t* given)) {
    const auto real = SPINDRIFT_NEXT(epoll_pwait2);
    return page() == nullptr ? real(epoll, events, most, timeout, given)
                             : wait_for(timeout, given, [&](const timespec& slice, const sigset_t* mask) {
                                   return real(epoll, events, most, &slice, mask);
                               });
}

SPINDRIFT_INTERPOSE(int, sigtimedwait, (const sigset_t* set, siginfo_t* details, const timespec* timeout)) {
    const auto real = SPINDRIFT_NEXT(sigtimedwait);
    if (page() == nullptr) {
        return real(set, details, timeout);
    }
    const int result = wait_for(timeout, set, [&](const timespec& slice, const sigset_t* wanted) {
        const int number = real(wanted, details, &slice);
        return number < 0 && errno == EAGAIN ? 0 : number;
    });
    return result != 0 ? result : (errno = EAGAIN, -1);
}

SPINDRIFT_INTERPOSE(int, epoll_pwait,
                    (int epoll, epoll_event* events, int most, int length, const sigset_t* given)) {
    const auto real = SPINDRIFT_NEXT(epoll_pwait);
    if (page() == nullptr) {
        return real(epoll, events, most, length, given);
    }
    return with_milliseconds(length, [&](const timespec* timeout) {
        return wait_for(timeout, given, [&](const timespec& slice, const sigset_t* mask) {
            return real(epoll, events, most, static_cast<int>(nanoseconds_of(slice) / millisecond), mask);
        });
    });
}

SPINDRIFT_INTERPOSE(int, epoll_wait, (int epoll, epoll_event* events, int most, int length)) {
    return interposed_epoll_pwait(epoll, events, most, length, nullptr);
}

SPINDRIFT_INTERPOSE(int, pselect,
                    (int end, fd_set* reads, fd_set* writes, fd_set* others, const timespec* timeout,
                     const sigset_t* given)) {
    const auto real = SPINDRIFT_NEXT(pselect);
    if (page() == nullptr || end < 0 || end > FD_SETSIZE) {
        return real(end, reads, writes, others, timeout, given);
    }
    // A timeout empties the sets.
    const std::array sets{reads, writes, others};
    const auto words = static_cast<std::size_t>((end + NFDBITS - 1) / NFDBITS);
    std::array<fd_set, sets.size()> wanted{};
    const auto copy = [&](bool saves) {
        for (std::size_t index = 0; index < sets.size(); ++index) {
            if (sets[index] != nullptr) {
                std::copy_n((saves ? sets[index] : &wanted[index])->fds_bits, words,
                            (saves ? &wanted[index] : sets[index])->fds_bits);
            }
        }
    };
    copy(true);
    return wait_for(timeout, given, [&](const timespec& slice, const sigset_t* mask) {
        copy(false);
        return real(end, reads, writes, others, &slice, mask);
    });
}

SPINDRIFT_INTERPOSE(int, select, (int end, fd_set* reads, fd_set* writes, fd_set* others, timeval* timeout)) {
    if (page() == nullptr) {
        return SPINDRIFT_NEXT(select)(end, reads, writes, others, timeout);
    }
    const timespec length =
        timeout != nullptr ? timespec{timeout->tv_sec, timeout->tv_usec * 1000} : timespec{};
    const Nanoseconds deadline = now() + nanoseconds_of(length);
    const int result =
        interposed_pselect(end, reads, writes, others, timeout != nullptr ? &length : nullptr, nullptr);
    if (const timespec left = timespec_of(std::max<Nanoseconds>(deadline - now(), 0)); timeout != nullptr) {
        *timeout = {left.tv_sec, left.tv_nsec / 1000};
    }
    return result;
}

/// A second wait could miss a notification. So after a real timeout it returns as if it had been notified,
/// which a program has to expect.
SPINDRIFT_INTERPOSE(int, pthread_cond_clockwait,
                    (pthread_cond_t * condition, pthread_mutex_t* mutex, clockid_t clock,
                     const timespec* deadline)) {
    const auto real = SPINDRIFT_NEXT(pthread_cond_clockwait);
    if (start_of(clock) == never) {
        return real(condition, mutex, clock, deadline);
    }
    const Wakeup wakeup{nanoseconds_of(*deadline) - start_of(clock)};
    const int error = wait_once(
        wakeup, [&](const timespec* until) { return real(condition, mutex, CLOCK_MONOTONIC, until); });
    return error == ETIMEDOUT && !wakeup.is_due() ? 0 : error;
}

/// A condition does not tell which clock it has, but no machine has been up for thirty years.
SPINDRIFT_INTERPOSE(int, pthread_cond_timedwait,
                    (pthread_cond_t * condition, pthread_mutex_t* mutex, const timespec* deadline)) {
    return interposed_pthread_cond_clockwait(
        condition, mutex, deadline->tv_sec > second ? CLOCK_REALTIME : CLOCK_MONOTONIC, deadline);
}

SPINDRIFT_INTERPOSE(int, pthread_mutex_clocklock,
                    (pthread_mutex_t * mutex, clockid_t clock, const timespec* deadline)) {
    const auto real = SPINDRIFT_NEXT(pthread_mutex_clocklock);
    if (start_of(clock) == never) {
        return real(mutex, clock, deadline);
    }
    for (const Wakeup wakeup{nanoseconds_of(*deadline) - start_of(clock)};;) {
        const int error =
            wait_once(wakeup, [&](const timespec* until) { return real(mutex, CLOCK_MONOTONIC, until); });
        if (error != ETIMEDOUT || wakeup.is_due()) {
            return error;
        }
    }
}

SPINDRIFT_INTERPOSE(int, pthread_mutex_timedlock, (pthread_mutex_t * mutex, const timespec* deadline)) {
    return interposed_pthread_mutex_clocklock(mutex, CLOCK_REALTIME, deadline);
}

SPINDRIFT_INTERPOSE(int, sem_clockwait, (sem_t * semaphore, clockid_t clock, const timespec* deadline)) {
    const auto real = SPINDRIFT_NEXT(sem_clockwait);
    if (start_of(clock) == never) {
        return real(semaphore, clock, deadline);
    }
    const int result = wait_until(nanoseconds_of(*deadline) - start_of(clock), [&](Nanoseconds slice) {
        const timespec until = real_deadline(slice);
        if (real(semaphore, CLOCK_MONOTONIC, &until) == 0) {
            return 1;
        }
        return errno == ETIMEDOUT ? 0 : -1;
    });
    return result > 0 ? 0 : -1;
}

SPINDRIFT_INTERPOSE(int, sem_timedwait, (sem_t * semaphore, const timespec* deadline)) {
    return interposed_sem_clockwait(semaphore, CLOCK_REALTIME, deadline);
}

/// C++'s futures and Rust's locks wait on futexes themselves. On x86-64 and Arm an optional argument is
/// passed as a fixed one is.
SPINDRIFT_INTERPOSE(long, syscall,
                    (long number, long word, long operation, long value, const timespec* timeout, long other,
                     long bits)) {
    const int command = static_cast<int>(operation) & FUTEX_CMD_MASK;
    if (number != SYS_futex || (command != FUTEX_WAIT && command != FUTEX_WAIT_BITSET) ||
        timeout == nullptr || page() == nullptr) {
        return raw_syscall(number, word, operation, value, reinterpret_cast<long>(timeout), other, bits);
    }
    const Nanoseconds origin =
        command == FUTEX_WAIT
            ? now()
            : -start_of((operation & FUTEX_CLOCK_REALTIME) != 0 ? CLOCK_REALTIME : CLOCK_MONOTONIC);
    const int result = wait_until(origin + nanoseconds_of(*timeout), [&](Nanoseconds slice) {
        const timespec until = real_deadline(slice);
        if (raw_syscall(SYS_futex, word, (operation & FUTEX_PRIVATE_FLAG) | FUTEX_WAIT_BITSET, value,
                        reinterpret_cast<long>(&until), 0,
                        command == FUTEX_WAIT ? FUTEX_BITSET_MATCH_ANY : bits) == 0) {
            return 1;
        }
        return errno == ETIMEDOUT ? 0 : -1;
    });
    return result > 0 ? 0 : -1;
}

}  // namespace spindrift::rnic::verbs::clock
