// The two signals that this library takes for itself: the fault that `rdtsc` is made to cause, and the run's
// nudge. What else comes with those numbers goes to the program's own handlers. All of those are counted, so
// that a nudge does not restart a call which they have ended.
#include <bit>
#include <span>
#include <utility>

#include <sys/prctl.h>
#include <ucontext.h>

#include "rnic_emu/verbs/clock/time.hpp"

namespace spindrift::rnic::verbs::clock {
namespace {

using Action = struct sigaction;

/// For SIGSEGV and for the nudge.
std::array<Action, 2> programs_own;

Action* action_for(int number) {
    return page() != nullptr && (number == SIGSEGV || number == nudge_signal)
               ? &programs_own[number == SIGSEGV ? 0 : 1]
               : nullptr;
}

/// For the other signals, whose flags and masks the kernel keeps.
std::array<std::atomic<sighandler_t>, NSIG> handlers;

void on_programs_signal(int number, siginfo_t* details, void* context) {
    run_handler(handlers[number], number, details, context);
}

/// `install` gives the kernel a handler, and returns the one that it had. SIG_DFL and SIG_IGN leave the table
/// alone, because the child of a `vfork` sets them and shares it.
template <typename Install>
sighandler_t exchange_handler(int number, sighandler_t next, Install install) {
    if (page() == nullptr || number <= 0 || number >= NSIG) {
        return install(next);
    }
    const auto counter = std::bit_cast<sighandler_t>(&on_programs_signal);
    const bool is_counted = next != SIG_DFL && next != SIG_IGN && next != SIG_ERR && next != counter;
    const sighandler_t counted = is_counted ? handlers[number].exchange(next) : handlers[number].load();
    const sighandler_t old = install(is_counted ? counter : next);
    return old == counter ? counted : old;
}

int real_sigaction(int number, const Action* next, Action* old) {
    return SPINDRIFT_NEXT_AS(int(int, const Action*, Action*), sigaction)(number, next, old);
}

void pass_on(int number, siginfo_t* details, void* context) {
    const Action action = *action_for(number);
    if (action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN) {
        if ((static_cast<unsigned>(action.sa_flags) & SA_RESETHAND) != 0) {
            *action_for(number) = {};
        }
        run_handler(action.sa_handler, number, details, context);
    } else if (number == SIGSEGV) {
        const Action fatal{};
        real_sigaction(number, &fatal, nullptr);
        raise(number);
    }
}

#ifdef __x86_64__
std::uint64_t cycles_at_start;

std::uint64_t cycles_at(Nanoseconds time) {
    return cycles_at_start + static_cast<std::uint64_t>(static_cast<double>(time) * page()->cycles_per_ns);
}

const std::uint8_t* code_of(const mcontext_t& machine) {
    return std::bit_cast<const std::uint8_t*>(machine.gregs[REG_RIP]);
}

void on_fault(int number, siginfo_t* details, void* context) {
    mcontext_t& machine = static_cast<ucontext_t*>(context)->uc_mcontext;
    const std::uint8_t* code = details->si_code == SI_KERNEL ? code_of(machine) : nullptr;
    const bool is_rdtscp = code != nullptr && code[0] == 0x0f && code[1] == 0x01 && code[2] == 0xf9;
    if (!is_rdtscp && (code == nullptr || code[0] != 0x0f || code[1] != 0x31)) {
        pass_on(number, details, context);
        return;
    }
    const std::uint64_t cycles = cycles_at(read());
    machine.gregs[REG_RAX] = static_cast<greg_t>(cycles & UINT32_MAX);
    machine.gregs[REG_RDX] = static_cast<greg_t>(cycles >> 32);
    machine.gregs[REG_RCX] = is_rdtscp ? 0 : machine.gregs[REG_RCX];
    machine.gregs[REG_RIP] += is_rdtscp ? 3 : 2;
}

/// Empty around a system call: one that is about to be made again will block by itself, and one that has just
/// ended did work, whatever the registers show, unless it found nothing.
std::span<const greg_t> registers_of(const mcontext_t& machine) {
    const auto is_syscall = [](const std::uint8_t* code) { return code[0] == 0x0f && code[1] == 0x05; };
    const bool has_worked = (machine.gregs[REG_RIP] & 0xfff) >= 2 && is_syscall(code_of(machine) - 2) &&
                            machine.gregs[REG_RAX] != -EAGAIN;
    return std::span{machine.gregs}.first(has_worked || is_syscall(code_of(machine)) ? 0 : REG_RIP + 1);
}

bool is_interrupted(const mcontext_t& machine) {
    return machine.gregs[REG_RAX] == -EINTR;
}
#else
void on_fault(int number, siginfo_t* details, void* context) {
    pass_on(number, details, context);
}

std::span<const unsigned long long> registers_of(const mcontext_t& machine) {
    return machine.regs;
}

bool is_interrupted(const mcontext_t& machine) {
    return static_cast<long long>(machine.regs[0]) == -EINTR;
}
#endif

/// A thread that computes changes its registers. One that has run, and is found with the same ones again, is
/// in a loop that only memory can end. One repeat may be a stall that counts as CPU time, such as a page
/// fault or a hypervisor's, so it takes two.
void idle_if_spinning(const mcontext_t& machine) {
    constexpr Nanoseconds least_run = 10'000;
    struct Samples {
        std::uint64_t calls;
        Nanoseconds at;
        Nanoseconds cpu;
        std::array<std::uint64_t, 8> seen;
        std::size_t count;
        unsigned repeats;
    };
    [[gnu::tls_model("initial-exec")]] thread_local Samples samples;
    const auto registers = registers_of(machine);
    if (samples.calls != tally().calls || samples.at != page()->now) {
        samples = {tally().calls, page()->now, samples.cpu};
    }
    std::uint64_t state = 1;
    for (const auto each : registers) {
        state = (state ^ state >> 29) * 0x9e3779b97f4a7c15 + static_cast<std::uint64_t>(each);
    }
    const Nanoseconds cpu = real_time(CLOCK_THREAD_CPUTIME_ID);
    if (registers.empty() || cpu - samples.cpu < least_run) {
        return;
    }
    samples.repeats += std::ranges::count(samples.seen, state) > 0 ? 1 : 0;
    samples.seen[samples.count++ % samples.seen.size()] = state;
    if (samples.repeats == 2) {
        idle_as_spinner();
    }
    samples.cpu = real_time(CLOCK_THREAD_CPUTIME_ID);
}

void on_nudge(int number, siginfo_t* details, void* context) {
    const int before = errno;
    const mcontext_t& machine = static_cast<ucontext_t*>(context)->uc_mcontext;
    if (details->si_code != SI_TKILL || details->si_pid != page()->owner) {
        pass_on(number, details, context);
    } else if (tally().interruptions += is_interrupted(machine) ? 1 : 0; tally().waits == 0) {
        idle_if_spinning(machine);
    } else if (tally().deadline != nullptr) {
        *tally().deadline = {};
    }
    errno = before;
}

sighandler_t set_handler(sighandler_t (*real)(int, sighandler_t), unsigned flags, int number,
                         sighandler_t handler) {
    Action* const kept = action_for(number);
    if (kept == nullptr) {
        return exchange_handler(number, handler, [&](sighandler_t next) { return real(number, next); });
    }
    kept->sa_flags = static_cast<int>(flags);
    return std::exchange(kept->sa_handler, handler);
}

}  // namespace

sigset_t without_ours(sigset_t set) {
    if (page() != nullptr) {
        sigdelset(&set, SIGSEGV);
        sigdelset(&set, nudge_signal);
    }
    return set;
}

void trap_cycle_counter([[maybe_unused]] bool traps) {
#ifdef __x86_64__
    if (page() != nullptr) {
        const int before = errno;
        prctl(PR_SET_TSC, traps ? PR_TSC_SIGSEGV : PR_TSC_ENABLE);
        errno = before;
    }
#endif
}

void install_handlers() {
    Action action{};
    action.sa_flags = SA_SIGINFO | SA_RESTART | SA_NODEFER;
    action.sa_sigaction = on_nudge;
    real_sigaction(nudge_signal, &action, action_for(nudge_signal));
    action.sa_flags |= SA_ONSTACK;
    action.sa_sigaction = on_fault;
    real_sigaction(SIGSEGV, &action, action_for(SIGSEGV));
#ifdef __x86_64__
    // Another library may have read it already, so it goes on from there.
    cycles_at_start = __builtin_ia32_rdtsc() - cycles_at(now());
#endif
    trap_cycle_counter(true);
}

SPINDRIFT_INTERPOSE(int, sigaction, (int number, const Action* next, Action* old)) {
    Action wanted = next != nullptr ? *next : Action{};
    Action* const kept = action_for(number);
    if (kept == nullptr) {
        wanted.sa_mask = without_ours(wanted.sa_mask);
        Action found{};
        int result = 0;
        found.sa_handler = exchange_handler(number, wanted.sa_handler, [&](sighandler_t handler) {
            wanted.sa_handler = handler;
            result = real_sigaction(number, next != nullptr ? &wanted : nullptr, &found);
            return found.sa_handler;
        });
        if (old != nullptr && result == 0) {
            *old = found;
        }
        return result;
    }
    if (old != nullptr) {
        *old = *kept;
    }
    *kept = next != nullptr ? wanted : *kept;
    return 0;
}

SPINDRIFT_INTERPOSE(sighandler_t, signal, (int number, sighandler_t handler)) {
    return set_handler(SPINDRIFT_NEXT(signal), 0, number, handler);
}

/// What `signal` becomes in strict ISO C.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming): the C library's name
SPINDRIFT_INTERPOSE(sighandler_t, __sysv_signal, (int number, sighandler_t handler)) {
    return set_handler(SPINDRIFT_NEXT(__sysv_signal), SA_RESETHAND, number, handler);
}

SPINDRIFT_INTERPOSE(int, pthread_sigmask, (int how, const sigset_t* set, sigset_t* old)) {
    const bool is_changed = set != nullptr && how != SIG_UNBLOCK;
    const sigset_t allowed = is_changed ? without_ours(*set) : sigset_t{};
    return SPINDRIFT_NEXT(pthread_sigmask)(how, is_changed ? &allowed : set, old);
}

SPINDRIFT_INTERPOSE(int, sigprocmask, (int how, const sigset_t* set, sigset_t* old)) {
    const int error = interposed_pthread_sigmask(how, set, old);
    return error == 0 ? 0 : (errno = error, -1);
}

}  // namespace spindrift::rnic::verbs::clock
