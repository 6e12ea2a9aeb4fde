#include "common/net/pause.hpp"

#include <bit>

namespace spindrift {
namespace {

template <typename Visit>
void for_each_priority(PrioritySet set, Visit visit) {
    for (; set != 0; set &= set - 1) {
        visit(static_cast<Priority>(std::countr_zero(set)));
    }
}

}  // namespace

void PauseState::obey(Time now, const wire::PfcFrame& frame) {
    expire(now);
    for_each_priority(frame.priorities.get() & lossless_, [&](Priority priority) {
        Pause& pause = pauses_[priority];
        if (now < pause.ignored_until) {
            return;
        }
        if ((paused_ >> priority & 1) == 0) {
            pause.since = now;
            paused_ |= 1U << priority;
        }
        pause.until =
            now + link_.time_for(std::uint64_t{frame.quanta[priority].get()} * wire::PfcFrame::quantum_bytes);
    });
    expire(now);
}

void PauseState::clear(Time now) {
    expire(now);
    for_each_priority(paused_, [&](Priority priority) { end(priority, now); });
}

void PauseState::expire(Time now) {
    for_each_priority(paused_, [&](Priority priority) {
        Pause& pause = pauses_[priority];
        if (const Time at = end_of(pause); at <= now) {
            end(priority, at);
            if (at < pause.until) {
                ++pause.trips;
                pause.ignored_until = at + *watchdog_.limit;
            }
        }
    });
}

void PauseState::end(Priority priority, Time at) {
    pauses_[priority].total += at - pauses_[priority].since;
    paused_ &= ~(1U << priority);
}

Time PauseState::end_of(const Pause& pause) const {
    return watchdog_.limit ? std::min(pause.until, pause.since + *watchdog_.limit) : pause.until;
}

Time PauseState::first_resume(PrioritySet waiting) const {
    Time first = Time::never();
    for_each_priority(waiting,
                      [&](Priority priority) { first = std::min(first, end_of(pauses_[priority])); });
    return first;
}

Duration PauseState::time_paused(Time now, Priority priority) const {
    const Pause& pause = pauses_[priority];
    const bool is_paused = (paused_ >> priority & 1) != 0;
    return pause.total +
           (is_paused ? std::min(std::max(now, pause.since), end_of(pause)) - pause.since : Duration{});
}

std::uint64_t PauseState::watchdog_trips(Time now, PrioritySet priorities) const {
    PauseState caught_up = *this;
    caught_up.expire(now);
    std::uint64_t trips = 0;
    for_each_priority(priorities, [&](Priority priority) { trips += caught_up.pauses_[priority].trips; });
    return trips;
}

wire::PfcFrame PauseSender::take(Time now, const wire::MacAddress& source) {
    auto frame = wire::PfcFrame::from(source);
    for_each_priority(pausing_ | announced_,
                      [&](Priority priority) { frame.pause(priority, is_pausing(priority) ? 0xffff : 0); });
    announced_ = pausing_;
    due_ = refresh_at_ = pausing_ != 0 ? now + refresh_interval_ : Time::never();
    return frame;
}

}  // namespace spindrift
