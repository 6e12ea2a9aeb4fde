#include "common/core/timer_queue.hpp"

#include <algorithm>
#include <functional>

namespace spindrift {

void TimerQueue::resize(std::size_t count) {
    if (count > timers_.size()) {
        timers_.resize(count);
        heap_.reserve(timers_.capacity());
    }
}

std::optional<TimerQueue::Id> TimerQueue::pop_expired(Time now) {
    while (!heap_.empty() && heap_.front().time <= now) {
        std::ranges::pop_heap(heap_, std::greater{});
        const Entry entry = heap_.back();
        heap_.pop_back();

        Timer& timer = timers_[entry.id];
        if (timer.queued_for != entry.time) {
            continue;  // An earlier entry took this one's place.
        }
        timer.queued_for = Time::never();
        if (timer.deadline <= now) {
            timer.deadline = Time::never();
            return entry.id;
        }
        set(entry.id, timer.deadline);
    }
    return std::nullopt;
}

void TimerQueue::enqueue(Id id) {
    Timer& timer = timers_[id];
    timer.queued_for = timer.deadline;
    heap_.push_back({timer.deadline, id});
    std::ranges::push_heap(heap_, std::greater{});
}

}  // namespace spindrift
