// A host's workloads: it starts each when those that it waits for have ended, on whichever hosts they ran.
#pragma once

#include "apps/workload/part.hpp"

namespace spindrift::apps::workload {

class Roster {
public:
    struct Means {
        Device& device;
        Ways& ways;
        Mailbox& mailbox;
        std::span<const std::unique_ptr<Service>> services;
        Launcher* launcher = nullptr;
        bool keeps_journals = false;
    };

    Roster(const Means& means, std::span<const Settings> workloads, std::span<const TrafficClass> classes);
    Roster(const Roster&) = delete;
    Roster& operator=(const Roster&) = delete;

    /// In the order of their settings.
    std::span<const std::unique_ptr<Workload>> workloads() const { return workloads_; }
    bool have_ended() const { return agenda_.unfinished == 0; }

    Time next_deadline() const { return agenda_.ended.empty() ? agenda_.deadlines.next_deadline() : Time{}; }
    /// Does the first thing that is due.
    void advance();

private:
    enum Kind : std::uint8_t { part_ended, ended };

    /// Of a workload that has an `Order`.
    struct Entry {
        Settings settings;
        TimerQueue::Id id;
        std::uint8_t dscp;
        std::size_t awaited = settings.order->before.size();
        Time start;
        // At its leader.
        std::uint32_t parts_ended = 0;
        Time end;
        bool has_failed = false;
    };

    Workload::Context context_of(const Settings& settings, TimerQueue::Id id, Time start, std::uint8_t dscp,
                                 const Share& share);
    void tell_leader(TimerQueue::Id id);
    void on_part_ended(Entry& entry, const Letter& letter);
    void on_ended(Entry& follower, const Letter& letter);

    Means means_;
    Agenda agenda_;
    std::vector<std::unique_ptr<Workload>> workloads_;
    /// By box.
    std::map<std::uint32_t, Entry> entries_;
};

}  // namespace spindrift::apps::workload
