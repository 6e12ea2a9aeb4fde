// Deadlines for numbered things, where postponing or cancelling one is a single store.
#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <vector>

#include "common/core/hot_lines.hpp"
#include "common/core/time.hpp"

namespace spindrift {

/// A retransmission timer is postponed by nearly every ACK and almost never fires. So the heap keeps the
/// earliest time that a timer was set to, and the true deadline is looked at only when that time comes.
/// A large heap is slow, so the timers beyond a few wait unsorted in slots of time, as on a wheel. Most have
/// been postponed when their slot comes, and go on to a later one without ever entering the heap.
class TimerQueue {
public:
    using Id = std::uint32_t;

    /// Makes room for the ids below `count`.
    void resize(std::size_t count);

    void set(Id id, Time deadline) {
        Timer& timer = timers_[id];
        timer.deadline = deadline;
        if (deadline < timer.queued_for) {
            enqueue(id);
        }
    }

    void cancel(Id id) { timers_[id].deadline = Time::never(); }

    /// No timer expires before this.
    Time next_deadline() const {
        return heap_.empty() ? next_slot_at_ : std::min(heap_.front().time, next_slot_at_);
    }

    /// Cancels and returns one timer that is due. Equal times come in the order of their ids.
    std::optional<Id> pop_expired(Time now);

    void list_hot(HotLines& hot) const {
        hot.add_elements(timers_);
        hot.add_elements(std::span{heap_}.first(std::min<std::size_t>(heap_.size(), 1)));
    }

private:
    struct Timer {
        Time deadline = Time::never();
        Time queued_for = Time::never();
    };

    struct Entry {
        Time time;
        Id id;

        auto operator<=>(const Entry&) const = default;
    };

    void enqueue(Id id);
    void open_next_slot();

    std::vector<Timer> timers_;
    std::vector<Entry> heap_;
    /// By their starts, which all lie past `opened_until_`.
    std::map<Time, std::vector<Entry>> slots_;
    Time next_slot_at_ = Time::never();
    Time opened_until_;
};

}  // namespace spindrift
