#include "rnic_emu/verbs/clock/time.hpp"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <utility>

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace spindrift::rnic::verbs::clock {
namespace {

/// The first few readings cost next to nothing, so that a program which times its posts is not slowed.
constexpr std::uint32_t cheap_readings = 32;
constexpr Nanoseconds cost_of_reading = 20;
/// Futile calls of this weight in a row show that a thread has nothing else to do.
constexpr unsigned patience = 64;

struct Thread {
    Tally tally;
    /// Of its `Wakeup`. A handler may take it at any instruction.
    std::atomic<ClockPage::Sleeper*> slot;
    Nanoseconds wakes_at;
    unsigned futile;
    /// What it has spent on reading clocks since it last did something else.
    std::uint32_t readings;
    Nanoseconds streak;
    Nanoseconds cpu_charged;
    /// Time stands still while it runs, so one that goes on spinning is found again at this time.
    Nanoseconds woken_from_spin_at;
};

[[gnu::tls_model("initial-exec")]] thread_local Thread own;

std::atomic<bool> has_looked;
std::atomic<ClockPage*> mapped;
std::atomic<Nanoseconds> shown;
ClockPage::Host* host;
double cpu_scale;

void set_up() {
    const char* path = std::getenv(variable::clock_page);
    const char* number = std::getenv(variable::clock_host);
    const long file =
        path != nullptr ? raw_syscall(SYS_openat, AT_FDCWD, reinterpret_cast<long>(path), O_RDWR) : -1;
    if (file < 0) {
        return;
    }
    void* memory =
        mmap(nullptr, sizeof(ClockPage), PROT_READ | PROT_WRITE, MAP_SHARED, static_cast<int>(file), 0);
    raw_syscall(SYS_close, file);
    if (memory != MAP_FAILED && number != nullptr) {
        const char* millionths = std::getenv(variable::cpu_scale);
        cpu_scale =
            millionths != nullptr ? static_cast<double>(std::strtol(millionths, nullptr, 10)) / 1e6 : 0;
        host =
            &static_cast<ClockPage*>(memory)->hosts[std::strtoul(number, nullptr, 10) % ClockPage::max_hosts];
        mapped = static_cast<ClockPage*>(memory);
        install_handlers();
    }
}

Nanoseconds spend(Nanoseconds cost) {
    Nanoseconds before = shown;
    while (!shown.compare_exchange_weak(before, std::max(before, page()->now.load()) + cost)) {
    }
    return now();
}

/// What the thread has computed since it was last charged.
Nanoseconds take_cpu_time() {
    if (cpu_scale == 0) {
        return 0;
    }
    const Nanoseconds used = real_time(CLOCK_THREAD_CPUTIME_ID);
    return static_cast<Nanoseconds>(
        static_cast<double>(std::max<Nanoseconds>(used - std::exchange(own.cpu_charged, used), 0)) *
        cpu_scale);
}

void reach(Nanoseconds time) {
    while (!sleep_until(time)) {
    }
}

void ask_for_nudge(Nanoseconds at) {
    own.wakes_at = at;
    if (ClockPage::Sleeper* slot = take_slot(gettid())) {
        slot->until = at;
        own.slot = slot;
    }
}

/// Says whether there was one.
bool cancel_nudge() {
    ClockPage::Sleeper* slot = own.slot.exchange(nullptr);
    if (slot != nullptr) {
        free_slot(*slot);
    }
    return slot != nullptr;
}

[[gnu::constructor]] void begin() {
    page();
}

[[gnu::destructor]] void end() {
    catch_up();
}

}  // namespace

long raw_syscall(long number, long a, long b, long c, long d, long e, long f) {
    return SPINDRIFT_NEXT_AS(long(long, ...), syscall)(number, a, b, c, d, e, f);
}

Nanoseconds real_time(clockid_t clock) {
    timespec time{};
    raw_syscall(SYS_clock_gettime, clock, reinterpret_cast<long>(&time));
    return nanoseconds_of(time);
}

ClockPage* page() {
    // A sanitizer's calls can come before there is an environment.
    if (!has_looked.load(std::memory_order_relaxed) && environ != nullptr && !has_looked.exchange(true))
        [[unlikely]] {
        const int before = errno;
        set_up();
        errno = before;
    }
    return mapped;
}

Tally& tally() {
    return own.tally;
}

Nanoseconds now() {
    return std::max(shown.load(), page()->now.load());
}

/// It gets further ahead the longer it does nothing else, so that a long wait takes few meetings with the
/// fabric. It may be watching its memory as well, and sees that late by its lead, so news cuts the lead back.
Nanoseconds read() {
    ++own.tally.calls;
    const Nanoseconds cost = ++own.readings > cheap_readings ? cost_of_reading : 1;
    own.streak += cost;
    const Nanoseconds time = spend(cost + take_cpu_time());
    const Nanoseconds quiet = std::min(own.streak, page()->now - host->news_at);
    if (own.tally.waits == 0 && cost > 1 &&
        time - page()->now > std::max(quiet / 1024, 4 * ClockPage::tick)) {
        reach(time);
    }
    return time;
}

Nanoseconds start_of(clockid_t clock) {
    if (page() == nullptr || clock < 0 || clock == CLOCK_PROCESS_CPUTIME_ID ||
        clock == CLOCK_THREAD_CPUTIME_ID) {
        return never;
    }
    const bool is_calendar = clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE || clock == CLOCK_TAI;
    return is_calendar ? page()->realtime_at_start : page()->monotonic_at_start;
}

void catch_up() {
    if (page() != nullptr) {
        ++own.tally.calls;
        own.futile = own.readings = 0;
        own.streak = 0;
        if (const Nanoseconds time = spend(take_cpu_time()); time - page()->now >= ClockPage::tick) {
            reach(time);
        }
    }
}

void idle() {
    const int before = errno;
    ++own.tally.waits;
    const std::uint32_t epoch = host->epoch;
    for (host->has_idlers = 1; host->epoch == epoch;) {
        const timespec slice = timespec_of(second);
        const Tally earlier = own.tally;
        if (raw_syscall(SYS_futex, reinterpret_cast<long>(&host->epoch), FUTEX_WAIT, epoch,
                        reinterpret_cast<long>(&slice)) != 0) {
            if (errno == EINTR && !was_only_nudged(earlier)) {
                break;
            }
            check_owner();
        }
    }
    --own.tally.waits;
    own.futile = own.readings = 0;
    own.streak = 0;
    take_cpu_time();
    errno = before;
}

void idle_as_spinner() {
    ++own.tally.calls;
    if (own.woken_from_spin_at != page()->now) {
        host->spin_began_at = page()->now.load();
    }
    idle();
    own.woken_from_spin_at = page()->now;
}

void note_futile_call(unsigned weight) {
    ++own.tally.calls;
    own.futile += weight;
    if (own.futile >= patience) {
        spend(take_cpu_time());
        idle();
    }
}

void check_owner() {
    const int before = errno;
    if (kill(page()->owner, 0) != 0 && errno == ESRCH) {
        _exit(EXIT_FAILURE);
    }
    errno = before;
}

ClockPage::Sleeper* take_slot(std::int32_t thread) {
    const pid_t process = getpid();
    for (std::uint32_t index = 0; index < page()->sleepers.size(); ++index) {
        ClockPage::Sleeper& slot = page()->sleepers[index];
        if (std::int32_t nobody = 0;
            slot.process == 0 && slot.process.compare_exchange_strong(nobody, process)) {
            for (std::uint32_t used = page()->sleepers_used;
                 used <= index && !page()->sleepers_used.compare_exchange_weak(used, index + 1);) {
            }
            slot.thread = thread;
            return &slot;
        }
    }
    return nullptr;
}

void free_slot(ClockPage::Sleeper& slot) {
    slot.until = 0;
    slot.process = 0;
}

Wakeup::Wakeup(Nanoseconds at) : at_(at) {
    ++own.tally.calls;
    ++own.tally.waits;
    if (at != never && !is_due()) {
        ask_for_nudge(at);
    }
}

Wakeup::~Wakeup() {
    cancel_nudge();
    --own.tally.waits;
    take_cpu_time();
}

void run_handler(sighandler_t handler, int number, siginfo_t* details, void* context) {
    ++own.tally.signals;
    const Nanoseconds wakes_at = own.wakes_at;
    const bool was_asleep = cancel_nudge();
    const unsigned waits = std::exchange(own.tally.waits, 0);
    timespec* const deadline = std::exchange(own.tally.deadline, nullptr);
    // On x86-64 and Arm a handler that takes one argument does not mind three.
    std::bit_cast<void (*)(int, siginfo_t*, void*)>(handler)(number, details, context);
    own.tally.waits = waits;
    own.tally.deadline = deadline;
    own.wakes_at = wakes_at;
    if (was_asleep) {
        ask_for_nudge(wakes_at);
    }
}

}  // namespace spindrift::rnic::verbs::clock

/// The verbs library calls it before each post.
extern "C" void spindrift_clock_catch_up() {
    spindrift::rnic::verbs::clock::catch_up();
}
