// Programs and the fabric take turns. Time stands still while any thread can run. Then the fabric runs until
// it has news for a program, or one of their timers is due. docs/explanations/programs.md has the reasons.
#pragma once

#include <poll.h>

#include "apps/host/verbs_access.hpp"
#include "apps/programs/tasks.hpp"
#include "common/driver/driver.hpp"
#include "common/os/shared_memory.hpp"
#include "rnic_emu/verbs/clock_page.hpp"

namespace spindrift::apps {

/// A host that has programs.
struct Station {
    NodeId node;
    wire::IpAddress address;
    workload::Host* host;
    VerbsAccess* access;
    /// For which an ACK may have to wait at its port.
    Duration frame_time;
};

class Lockstep {
public:
    /// It makes `page_file`. Throws `std::system_error`.
    Lockstep(Driver& driver, std::span<const Station> stations, Tasks& tasks,
             const std::filesystem::path& page_file);

    /// A turn of each, but not beyond `end`, nor far beyond when `must_stop` is set. It calls `on_rest`
    /// between them. False if all wait for ever.
    bool step(Time end, const std::atomic<bool>& must_stop, const std::function<void()>& on_rest);
    /// While there is no program.
    void run_alone(Time end, const std::atomic<bool>& must_stop) { run_fabric(end, must_stop); }

    /// The programs' turn. It ends when they rest, or have been busy for so long that time has to pass.
    void settle();
    void note_new_programs() { is_settled_ = false; }

private:
    /// Of a station.
    struct State {
        /// When its programs last did or heard something.
        Time active_at;
        Time wakes_idlers_at = Time::never();
        /// Its commands wait until then for what its port still has to send.
        Time serves_at = Time::never();
    };

    void serve(std::size_t index, bool takes_commands);
    /// Says whether there were any.
    bool serve_commands(std::chrono::nanoseconds patience);
    /// Says whether any is due, and has yet to notice.
    bool wake_sleepers(bool gives_up);
    void wake_idlers(std::size_t index);
    void take_posts();
    bool earns_time();
    Time next_wake() const;
    bool only_ticks_over();
    bool waits_in_vain();
    void run_fabric(Time end, const std::atomic<bool>& must_stop);
    void tell_programs();

    Driver& driver_;
    std::span<const Station> stations_;
    Tasks& tasks_;
    os::Mapping memory_;
    rnic::verbs::ClockPage& page_;
    std::vector<State> states_;
    std::vector<pollfd> sockets_;
    bool is_settled_ = true;
    /// While some thread is busy: how far the fabric may go, and for how much CPU time none has rested or had
    /// news.
    Time allowed_until_ = Time::never();
    std::chrono::nanoseconds busy_for_{};
    double earned_ns_ = 0;
    bool has_warned_ = false;
    Time last_turn_at_;
    int hopeless_turns_ = 0;
    /// Since when nothing has been due, at this time and with this many threads.
    std::chrono::steady_clock::time_point vain_since_;
    std::pair<Time, std::size_t> vain_in_{Time::never(), 0};
};

}  // namespace spindrift::apps
