#include "apps/programs/lockstep.hpp"

#include <bit>
#include <cmath>
#include <thread>

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/syscall.h>

#include "apps/cli/command.hpp"
#include "apps/cli/log.hpp"
#include "rnic_emu/device/device.hpp"

namespace spindrift::apps {
namespace {

using namespace std::chrono_literals;
using rnic::verbs::ClockPage;
using WallClock = std::chrono::steady_clock;

constexpr Duration tick = nanoseconds(ClockPage::tick);
/// Without any RDMA.
constexpr Duration hopeless = seconds(3600);

Time rounded_up(Time time, Duration step) {
    const auto ticks = static_cast<std::uint64_t>(step.ticks);
    return time == Time::never() ? time : Time{(time.ticks + ticks - 1) / ticks * ticks};
}

os::Mapping map_page(const std::filesystem::path& path) {
    const os::Descriptor file{open(path.c_str(), O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, S_IRUSR | S_IWUSR)};
    os::Mapping memory =
        ftruncate(file.get(), sizeof(ClockPage)) == 0 ? os::Mapping{file, sizeof(ClockPage)} : os::Mapping{};
    if (!memory) {
        throw std::system_error{errno, std::generic_category(), "cannot make " + path.string()};
    }
    return memory;
}

/// To its next time, or with 0 out of its slot. False if its program has changed it meanwhile.
bool move_on(ClockPage::Sleeper& sleeper, std::int64_t until, std::int64_t next) {
    const bool has_moved = sleeper.until.compare_exchange_strong(until, next);
    if (has_moved && next == 0) {
        sleeper.process = 0;
    }
    return has_moved;
}

/// Programs take it from /proc/cpuinfo, or measure it, so theirs has the machine's rate.
double cycles_per_ns() {
#ifdef __x86_64__
    const auto sample = [] {
        for (;;) {
            const auto before = WallClock::now();
            const std::uint64_t cycles = __builtin_ia32_rdtsc();
            if (WallClock::now() - before < 5us) {
                return std::pair{before, cycles};
            }
        }
    };
    const auto [begin, first] = sample();
    std::this_thread::sleep_for(20ms);
    const auto [end, last] = sample();
    return static_cast<double>(last - first) / static_cast<double>((end - begin) / 1ns);
#else
    return 1;
#endif
}

}  // namespace

Lockstep::Lockstep(Driver& driver, std::span<const Station> stations, Tasks& tasks,
                   const std::filesystem::path& page_file)
    : driver_(driver),
      stations_(stations),
      tasks_(tasks),
      memory_(map_page(page_file)),
      page_(*reinterpret_cast<ClockPage*>(memory_.data())),
      states_(stations.size()) {
    // In whole seconds, so that the programs' clocks turn over at the same times in every run.
    page_.monotonic_at_start =
        std::chrono::ceil<std::chrono::seconds>(WallClock::now().time_since_epoch()) / 1ns;
    page_.realtime_at_start =
        std::chrono::ceil<std::chrono::seconds>(std::chrono::system_clock::now().time_since_epoch()) / 1ns;
    page_.cycles_per_ns = cycles_per_ns();
    page_.owner = getpid();
    for (const Station& station : stations) {
        sockets_.push_back({station.access->server().descriptor(), POLLIN, 0});
    }
}

bool Lockstep::step(Time end, const std::atomic<bool>& must_stop, const std::function<void()>& on_rest) {
    if (!is_settled_) {
        settle();
        // A program that has ended is not gone until its RNIC knows.
        if (std::ranges::count(states_, Time::never(), &State::serves_at) == std::ssize(states_)) {
            on_rest();
        }
        return !only_ticks_over();
    }
    const Time wake = rounded_up(next_wake(), tick);
    if (wake == Time::never() && driver_.next_event() == Time::never()) {
        return !waits_in_vain();
    }
    run_fabric(std::min(end, wake), must_stop);
    if (driver_.now() == rounded_up(driver_.now(), tick)) {
        tell_programs();
    }
    return true;
}

void Lockstep::settle() {
    page_.now = (driver_.now() - Time{}).nanoseconds();
    const auto began = WallClock::now();
    auto next_nudge = began + 30us;
    auto next_count = began + 2ms;
    allowed_until_ = Time::never();
    for (auto now = began; stop_signal() == 0; now = WallClock::now()) {
        // The programs may need this CPU, but most turns are too short to sleep through.
        std::this_thread::yield();
        const bool has_served = serve_commands(now - began < 500us ? 0us : 100us);
        if (!has_served && tasks_.are_at_rest() && !serve_commands(0us) && !wake_sleepers(now - began > 2s)) {
            busy_for_ = {};
            earned_ns_ = 0;
            break;
        }
        if (now >= next_nudge) {
            tasks_.nudge_runners();
            next_nudge = WallClock::now() + std::clamp<WallClock::duration>((now - began) / 8, 30us, 2ms);
        }
        if (now >= next_count) {
            next_count = now + 2ms;
            if (earns_time()) {
                break;
            }
        }
    }
    take_posts();
    is_settled_ = true;
}

/// A loop that waits for memory and counts its turns looks like work. It is to end, and real work is to cost
/// next to nothing. So time passes at a ten-thousandth of the CPU's, and twice as fast for each 100 ms
/// without a rest.
bool Lockstep::earns_time() {
    const auto used = tasks_.take_common_cpu_time();
    busy_for_ += used;
    if (busy_for_ > 500ms && !std::exchange(has_warned_, true)) {
        log::warning(
            "a program has computed for half a second without a pause, which looks like a wait; virtual time "
            "now creeps on, so figures that include this stretch are too long");
    }
    earned_ns_ += static_cast<double>(used.count()) *
                  std::min(1e-4 * std::exp2(static_cast<double>(busy_for_ / 100ms)), 1.0);
    const auto ticks = static_cast<std::int64_t>(earned_ns_) / ClockPage::tick;
    if (ticks == 0 || busy_for_ < 20ms) {
        return false;
    }
    earned_ns_ -= static_cast<double>(ticks * ClockPage::tick);
    allowed_until_ = driver_.now() + tick * ticks;
    return true;
}

void Lockstep::serve(std::size_t index, bool takes_commands) {
    const Station& station = stations_[index];
    driver_.call(station.node, [&](Time now) { station.access->server().serve(now, takes_commands); });
    states_[index].active_at = driver_.now();
}

/// A program may destroy its QP as soon as it has its last message, and the ACK has to leave first.
bool Lockstep::serve_commands(std::chrono::nanoseconds patience) {
    const timespec timeout{0, patience.count()};
    bool has_served = false;
    if (ppoll(sockets_.data(), sockets_.size(), &timeout, nullptr) <= 0) {
        return false;
    }
    for (std::size_t index = 0; index < stations_.size(); ++index) {
        if (Time& serves_at = states_[index].serves_at; sockets_[index].revents != 0) {
            serves_at = std::min(serves_at, driver_.now() + stations_[index].frame_time * 2);
            if (serves_at <= driver_.now() || stations_[index].host->next_departure(0) == Time::never()) {
                serves_at = Time::never();
                serve(index, true);
                has_served = true;
            }
        }
    }
    return has_served;
}

bool Lockstep::wake_sleepers(bool gives_up) {
    bool is_any_due = false;
    for (ClockPage::Sleeper& sleeper :
         std::span{page_.sleepers}.first(std::min<std::size_t>(page_.sleepers_used, page_.sleepers.size()))) {
        const std::int64_t until = sleeper.until;
        if (until == 0 || until > page_.now) {
            continue;
        }
        is_any_due = true;
        const pid_t process = sleeper.process;
        const pid_t thread = sleeper.thread;
        const bool is_there = tasks_.has(process);
        if (thread != 0) {
            if (!is_there || tgkill(process, thread, rnic::verbs::nudge_signal) != 0 || gives_up) {
                move_on(sleeper, until, 0);
            }
        } else if (move_on(sleeper, until,
                           is_there && sleeper.interval > 0 ? page_.now + sleeper.interval : 0) &&
                   is_there) {
            // Last, because the program may answer at once with another alarm in this slot.
            kill(process, SIGALRM);
        }
    }
    return is_any_due;
}

void Lockstep::wake_idlers(std::size_t index) {
    states_[index].wakes_idlers_at = Time::never();
    if (ClockPage::Host& host = page_.hosts[index]; host.has_idlers.exchange(0) != 0) {
        ++host.epoch;
        syscall(SYS_futex, &host.epoch, FUTEX_WAKE, INT32_MAX);
    }
}

/// An idle thread may still have a timeout of its own, or wait for another. So it gets a turn now and then,
/// the more seldom the longer nothing has happened. The times are round, so that many share one.
void Lockstep::take_posts() {
    const Time now = driver_.now();
    for (std::size_t index = 0; index < stations_.size(); ++index) {
        State& state = states_[index];
        const bool has_posted = stations_[index].access->server().has_requests();
        if (has_posted) {
            serve(index, false);
        }
        const ClockPage::Host& host = page_.hosts[index];
        const Duration quiet = now - std::max(state.active_at, Time{} + nanoseconds(host.spin_began_at));
        if (host.has_idlers != 0 && quiet < hopeless) {
            const auto ticks = static_cast<std::uint64_t>(std::max(quiet / 16, microseconds(2)) / tick);
            const Duration step = has_posted ? tick : tick * static_cast<std::int64_t>(std::bit_ceil(ticks));
            state.wakes_idlers_at = std::min(state.wakes_idlers_at, rounded_up(now + tick, step));
        }
    }
}

Time Lockstep::next_wake() const {
    constexpr std::int64_t a_year = 365LL * 86400 * 1'000'000'000;
    Time next = allowed_until_;
    for (std::size_t index = 0; index < stations_.size(); ++index) {
        next = std::min({next, states_[index].wakes_idlers_at, states_[index].serves_at,
                         stations_[index].access->server().next_timer()});
    }
    for (const ClockPage::Sleeper& sleeper :
         std::span{page_.sleepers}.first(std::min<std::size_t>(page_.sleepers_used, page_.sleepers.size()))) {
        if (const std::int64_t until = sleeper.until;
            until > 0 && until < a_year && tasks_.has(sleeper.process)) {
            next = std::min(next, Time{} + nanoseconds(until));
        }
    }
    return std::max(next, driver_.now());
}

/// Programs that wait for each other may still have periodic timers, as MPI's have. One long sleep is no
/// such case.
bool Lockstep::only_ticks_over() {
    constexpr int most_turns = 200;
    const bool is_hopeless =
        driver_.now() - std::ranges::max(states_, {}, &State::active_at).active_at > hopeless;
    const bool has_moved = std::exchange(last_turn_at_, driver_.now()) != driver_.now();
    hopeless_turns_ = is_hopeless ? hopeless_turns_ + (has_moved ? 1 : 0) : 0;
    return hopeless_turns_ > most_turns;
}

/// Something that does not follow the fabric's time, such as a socket's timeout, may still wake one. Every
/// waiting thread also stirs once a second, so that alone does not count.
bool Lockstep::waits_in_vain() {
    if (const std::pair state{driver_.now(), tasks_.count()}; std::exchange(vain_in_, state) != state) {
        vain_since_ = WallClock::now();
    }
    while (WallClock::now() - vain_since_ < 5s) {
        if (serve_commands(1ms)) {
            vain_since_ = WallClock::now();
        } else if (tasks_.are_at_rest() && tasks_.count() == vain_in_.second &&
                   next_wake() == Time::never() && stop_signal() == 0) {
            continue;
        }
        return is_settled_ = false;
    }
    return true;
}

void Lockstep::run_fabric(Time end, const std::atomic<bool>& must_stop) {
    const auto has_news = [](const Station& station) { return station.access->server().has_news(); };
    do {
        driver_.run_until(
            std::min(end, rounded_up(std::max(driver_.next_event(), driver_.now() + Duration{1}), tick)));
    } while (driver_.now() < end && !must_stop && std::ranges::none_of(stations_, has_news));
}

void Lockstep::tell_programs() {
    const Time now = driver_.now();
    page_.now = (now - Time{}).nanoseconds();
    is_settled_ = next_wake() > now;
    for (std::size_t index = 0; index < stations_.size(); ++index) {
        const rnic::verbs::Server& server = stations_[index].access->server();
        const bool has_news = server.has_news() || server.next_timer() <= now;
        if (has_news) {
            serve(index, false);
            page_.hosts[index].news_at = page_.now.load();
            busy_for_ = {};
            is_settled_ = false;
        }
        if (has_news || states_[index].wakes_idlers_at <= now) {
            wake_idlers(index);
        }
    }
    wake_sleepers(false);
}

}  // namespace spindrift::apps
