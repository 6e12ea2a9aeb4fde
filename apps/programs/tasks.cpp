#include "apps/programs/tasks.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <csignal>
#include <fstream>
#include <thread>

#include <fcntl.h>
#include <fmt/core.h>

#include "rnic_emu/verbs/clock_page.hpp"

namespace spindrift::apps {
namespace {

using namespace std::chrono_literals;
using std::chrono::nanoseconds;

std::string_view read_into(std::span<char> room, const os::Descriptor& file) {
    return {room.data(),
            static_cast<std::size_t>(std::max<ssize_t>(pread(file.get(), room.data(), room.size(), 0), 0))};
}

os::Descriptor open_file_of(pid_t task, std::string_view name) {
    return os::Descriptor{
        open(fmt::format("/proc/{0}/task/{0}/{1}", task, name).c_str(), O_RDONLY | O_CLOEXEC)};
}

bool has_signal_coming(pid_t task) {
    std::array<char, 4096> room;
    const std::string_view text = read_into(room, open_file_of(task, "status"));
    const auto signals = [&](std::string_view name) {
        std::uint64_t set = 0;
        if (const std::size_t at = text.find(name); at != std::string_view::npos) {
            std::from_chars(text.data() + at + name.size(), text.data() + text.size(), set, 16);
        }
        return set;
    };
    return ((signals("\nSigPnd:\t") | signals("\nShdPnd:\t")) & ~signals("\nSigBlk:\t")) != 0;
}

nanoseconds cpu_time(clockid_t clock) {
    timespec time{};
    clock_gettime(clock, &time);
    return std::chrono::seconds{time.tv_sec} + nanoseconds{time.tv_nsec};
}

}  // namespace

Tasks::Tasks(const PrivateNetwork& network)
    : network_(network), load_(open("/proc/loadavg", O_RDONLY | O_CLOEXEC)), seen_up_to_(last_id()) {}

pid_t Tasks::last_id() const {
    std::array<char, 128> room{};
    const std::string_view text = read_into(std::span{room}.first(room.size() - 1), load_);
    return static_cast<pid_t>(std::strtol(&room[text.rfind(' ') + 1], nullptr, 10));
}

/// Ids are given out in order, so only the newest can be unknown.
bool Tasks::find_new() {
    const pid_t last = last_id();
    if (last < seen_up_to_) {
        pid_t end = 0;
        std::ifstream{"/proc/sys/kernel/pid_max"} >> end;
        for (; seen_up_to_ < end; ++seen_up_to_) {
            doubtful_.insert(seen_up_to_ + 1);
        }
        seen_up_to_ = 0;
    }
    for (; seen_up_to_ < last; ++seen_up_to_) {
        doubtful_.insert(seen_up_to_ + 1);
    }
    const std::size_t before = threads_.size();
    std::erase_if(doubtful_, [&](pid_t task) {
        const std::optional<bool> is_ours = network_.contains(task);
        if (is_ours == true) {
            add(task);
        }
        return is_ours.has_value();
    });
    return threads_.size() > before;
}

void Tasks::add(pid_t task) {
    std::ifstream status{fmt::format("/proc/{}/status", task)};
    pid_t process = 0;
    for (std::string word; status >> word && (word != "Tgid:" || !(status >> process));) {
    }
    if (clockid_t clock = 0; process != 0 && clock_getcpuclockid(process, &clock) == 0) {
        processes_.emplace(process, Process{clock});
        threads_[task] = {process, open_file_of(task, "stat"), open_file_of(task, "syscall")};
    }
}

Tasks::State Tasks::state_of(const Thread& thread) {
    std::array<char, 64> room;
    const std::string_view text = read_into(room, thread.status);
    const std::size_t name_end = text.rfind(')');
    const char letter =
        name_end != std::string_view::npos && name_end + 2 < text.size() ? text[name_end + 2] : 'X';
    // A thread shows as asleep from when it prepares to wait, for example all the while that it reaps a
    // child, and as ended before it has woken its parent. Reading its system call waits until it is off the
    // CPU.
    if (letter == 'R' || letter == 'D' || read_into(room, thread.system_call).starts_with("running")) {
        return State::can_run;
    }
    return letter == 'X' || letter == 'Z' ? State::gone : State::waits;
}

std::vector<pid_t> Tasks::find_runners(bool wants_all) {
    std::vector<pid_t> runners;
    const std::size_t before = threads_.size();
    std::erase_if(threads_, [&](const auto& each) {
        const State state = wants_all || runners.empty() ? state_of(each.second) : State::waits;
        if (state == State::can_run) {
            runners.push_back(last_runner_ = each.first);
        }
        return state == State::gone;
    });
    if (threads_.size() < before) {
        std::erase_if(processes_, [&](const auto& process) {
            return std::ranges::none_of(
                threads_, [&](const auto& each) { return each.second.process == process.first; });
        });
    }
    return runners;
}

nanoseconds Tasks::total_cpu_time() {
    nanoseconds total{};
    for (auto& [id, process] : processes_) {
        process.used = cpu_time(process.clock);
        total += process.used;
    }
    return total;
}

/// A thread that was seen waiting could have been woken by one that was looked at later, but not for free.
bool Tasks::are_at_rest() {
    if (const auto last = threads_.find(last_runner_);
        last != threads_.end() && state_of(last->second) == State::can_run) {
        return false;
    }
    last_runner_ = 0;
    find_new();
    const nanoseconds before = total_cpu_time();
    if (!find_runners(false).empty() || total_cpu_time() != before || find_new()) {
        return false;
    }
    doubtful_.clear();
    for (auto& [id, process] : processes_) {
        process.counted = process.used;
    }
    return true;
}

void Tasks::nudge_runners() {
    find_new();
    for (const pid_t runner : find_runners(true)) {
        // Linux would deliver the nudge first, and restart a call that the program's own signal is to end.
        if (!has_signal_coming(runner)) {
            tgkill(threads_[runner].process, runner, rnic::verbs::nudge_signal);
        }
    }
}

nanoseconds Tasks::take_common_cpu_time() {
    std::set<pid_t> running;
    for (const pid_t runner : find_runners(true)) {
        running.insert(threads_[runner].process);
    }
    nanoseconds least = running.empty() ? 0ns : nanoseconds::max();
    for (auto& [id, process] : processes_) {
        if (const nanoseconds used = cpu_time(process.clock); running.contains(id)) {
            least = std::clamp(used - process.counted, 0ns, least);
        } else {
            process.counted = used;
        }
    }
    for (const pid_t id : running) {
        processes_[id].counted += least;
    }
    return least;
}

void Tasks::end_all() {
    for (auto waited = 0ms; (find_new(), find_runners(true), !processes_.empty()) && waited < 5s;
         waited += 2ms) {
        for (const auto& [id, process] : processes_) {
            kill(id, waited >= 500ms ? SIGKILL : (waited == 0ms ? SIGTERM : 0));
        }
        std::this_thread::sleep_for(2ms);
    }
}

}  // namespace spindrift::apps
