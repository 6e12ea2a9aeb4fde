// Linux does not restart these calls after a signal, or not on a socket that has a timeout. A program must
// not notice a nudge, so they are made again here.
#include <sys/socket.h>

#include "rnic_emu/verbs/clock/time.hpp"

namespace spindrift::rnic::verbs::clock {

// NOLINTBEGIN(bugprone-macro-parentheses): a call's list
#define SPINDRIFT_RESTARTED(Result, name, parameters, arguments)  \
    SPINDRIFT_INTERPOSE(Result, name, parameters) {               \
        for (const int before = errno;; errno = before) {         \
            const Tally earlier = tally();                        \
            const Result result = SPINDRIFT_NEXT(name) arguments; \
            if (result >= 0 || !was_only_nudged(earlier)) {       \
                return result;                                    \
            }                                                     \
        }                                                         \
    }
// NOLINTEND(bugprone-macro-parentheses)

SPINDRIFT_RESTARTED(int, accept, (int own, sockaddr* peer, socklen_t* length), (own, peer, length))
SPINDRIFT_RESTARTED(int, accept4, (int own, sockaddr* peer, socklen_t* length, int flags),
                    (own, peer, length, flags))
SPINDRIFT_RESTARTED(ssize_t, read, (int own, void* data, size_t size), (own, data, size))
SPINDRIFT_RESTARTED(ssize_t, recv, (int own, void* data, size_t size, int flags), (own, data, size, flags))
SPINDRIFT_RESTARTED(ssize_t, recvfrom,
                    (int own, void* data, size_t size, int flags, sockaddr* peer, socklen_t* length),
                    (own, data, size, flags, peer, length))
SPINDRIFT_RESTARTED(ssize_t, recvmsg, (int own, msghdr* message, int flags), (own, message, flags))
SPINDRIFT_RESTARTED(ssize_t, write, (int own, const void* data, size_t size), (own, data, size))
SPINDRIFT_RESTARTED(ssize_t, send, (int own, const void* data, size_t size, int flags),
                    (own, data, size, flags))
SPINDRIFT_RESTARTED(ssize_t, sendto,
                    (int own, const void* data, size_t size, int flags, const sockaddr* peer,
                     socklen_t length),
                    (own, data, size, flags, peer, length))
SPINDRIFT_RESTARTED(ssize_t, sendmsg, (int own, const msghdr* message, int flags), (own, message, flags))
SPINDRIFT_RESTARTED(int, sigwaitinfo, (const sigset_t* set, siginfo_t* details), (set, details))
SPINDRIFT_RESTARTED(int, sigsuspend, (const sigset_t* blocked), (std::array{without_ours(*blocked)}.data()))
SPINDRIFT_RESTARTED(int, pause, (), ())

// What `read` and `recv` become under _FORTIFY_SOURCE.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the C library's names
SPINDRIFT_RESTARTED(ssize_t, __read_chk, (int own, void* data, size_t size, size_t room),
                    (own, data, size, room))
SPINDRIFT_RESTARTED(ssize_t, __recv_chk, (int own, void* data, size_t size, size_t room, int flags),
                    (own, data, size, room, flags))
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

}  // namespace spindrift::rnic::verbs::clock
