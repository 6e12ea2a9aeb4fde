#include "common/core/timer_queue.hpp"

#include <algorithm>
#include <functional>

namespace spindrift {
namespace {

constexpr std::size_t small_heap = 64;
constexpr std::uint64_t slot_ticks = microseconds(500).ticks;

}  // namespace

void TimerQueue::resize(std::size_t count) {
    if (count > timers_.size()) {
        timers_.resize(count);
    }
}

std::optional<TimerQueue::Id> TimerQueue::pop_expired(Time now) {
    opened_until_ = std::max(opened_until_, now);
    while (next_slot_at_ <= now && !slots_.empty()) {
        open_next_slot();
    }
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
    const Time slot{timer.deadline.ticks - timer.deadline.ticks % slot_ticks};
    if (heap_.size() < small_heap || slot <= opened_until_) {
        heap_.push_back({timer.deadline, id});
        std::ranges::push_heap(heap_, std::greater{});
    } else {
        slots_[slot].push_back({timer.deadline, id});
        next_slot_at_ = std::min(next_slot_at_, slot);
    }
}

void TimerQueue::open_next_slot() {
    const std::vector<Entry> entries = std::move(slots_.extract(slots_.begin()).mapped());
    next_slot_at_ = slots_.empty() ? Time::never() : slots_.begin()->first;
    for (const auto [time, id] : entries) {
        if (Timer& timer = timers_[id]; timer.queued_for == time) {
            timer.queued_for = Time::never();
            set(id, timer.deadline);
        }
    }
}

}  // namespace spindrift
