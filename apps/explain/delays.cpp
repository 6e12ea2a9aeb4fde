#include "apps/explain/delays.hpp"

#include <cmath>

namespace spindrift::apps::explain {
namespace {

using State = Timeline::State;

constexpr double half_a_tick_us = 5e-6;

class Walk {
public:
    Walk(const PauseLog& pauses, const Stage& stage, DelayVisit visit)
        : pauses_(pauses),
          requester_(stage.trace->leg.requester.host),
          begin_(stage.begin),
          end_(stage.end),
          visit_(std::move(visit)) {}

    void add(Time begin, Time end, Delay delay) const {
        // A READ's responder is idle meanwhile, but the timer is the requester's.
        delay = delay.reason == Reason::recovering ? Delay{delay.reason, {requester_, 0}} : delay;
        begin = std::max(begin, begin_);
        if (end = std::min(end, end_); end > begin) {
            visit_(begin, end, delay);
        }
    }

    void follow(const Journey& journey) const {
        for (const Stay& stay : journey.stays) {
            wait(stay, Reason::queue);
        }
        for (const Crossing& crossing : journey.crossings) {
            add(crossing.due, crossing.arrived, {Reason::faulty_link, crossing.port});
        }
    }

    void follow(const Timeline& timeline, NodeId host, Time begin, Time end,
                std::optional<Reason> if_idle) const {
        const std::vector<Timeline::Segment>& all = timeline.segments();
        for (std::size_t index = 0; index < all.size(); ++index) {
            const Stay part{{host, 0},
                            std::max(all[index].begin, begin),
                            index + 1 < all.size() ? std::min(all[index + 1].begin, end) : end,
                            all[index].priority};
            if (part.left > part.arrived) {
                follow(all[index], part, if_idle);
            }
        }
    }

private:
    void wait(const Stay& stay, Reason unless_paused) const {
        pauses_.split(stay, [&](Time begin, Time end, std::optional<CableEnd> root) {
            add(begin, end, {root ? Reason::pause : unless_paused, stay.port, root.value_or(stay.port)});
        });
    }

    void follow(const Timeline::Segment& segment, const Stay& part, std::optional<Reason> if_idle) const {
        const auto plainly = [&](Reason reason) { add(part.arrived, part.left, {reason, part.port}); };
        switch (segment.state) {
            case State::sending:
                return;
            case State::resending:
                return plainly(Reason::resending);
            case State::recovering:
                return plainly(Reason::recovering);
            case State::idle:
                return if_idle ? plainly(*if_idle) : void();
            case State::window:
                return await_window(segment.stay, part);
            case State::congestion_window:
                return wait(part, Reason::congestion_window);
            case State::paced:
                return wait(part, Reason::paced);
            case State::behind_own:
                return wait(part, Reason::own_traffic);
            case State::behind_others:
                return wait(part, Reason::other_traffic);
            case State::held:
                return wait(part, Reason::scheduler);
            case State::slowed:
                return plainly(Reason::faulty_link);
        }
    }

    /// A fixed window fills because its packets wait somewhere, as far as they do.
    void await_window(const Stay& latest, const Stay& part) const {
        const double share =
            std::min(1.0, part.length().seconds() / std::max(latest.length().seconds(), 1e-12));
        Time reached = part.arrived;
        pauses_.split(latest, [&](Time begin, Time end, std::optional<CableEnd> root) {
            const Time until =
                reached + Duration{std::llround(static_cast<double>((end - begin).ticks) * share)};
            add(reached, until,
                {root ? Reason::pause : Reason::queue, latest.port, root.value_or(latest.port)});
            reached = until;
        });
        add(reached, part.left, {Reason::window, part.port});
    }

    const PauseLog& pauses_;
    NodeId requester_;
    Time begin_;
    Time end_;
    DelayVisit visit_;
};

}  // namespace

Cause Delay::cause() const {
    constexpr std::array lasts{Reason::queue,  Reason::pause,      Reason::window,
                               Reason::nvlink, Reason::recovering, Reason::longer_path};
    return static_cast<Cause>(std::ranges::lower_bound(lasts, reason) - lasts.begin());
}

Stage stage_of(const Trace& trace, Time end, bool has_completed) {
    const bool is_on_its_way = trace.last_packet && trace.last_packet->arrived > end;
    const std::optional<Journey>& packet =
        has_completed || trace.leg.is_read ? trace.request : trace.last_packet;
    const bool counts = packet && (has_completed || trace.leg.is_read || is_on_its_way);
    return {&trace, trace.leg.posted, end, counts ? &*packet : nullptr, has_completed};
}

void visit_delays(const Stage& stage, const PauseLog& pauses, const DelayVisit& visit) {
    const Trace& trace = *stage.trace;
    const Leg& leg = trace.leg;
    const Time end = stage.end;
    const Walk walk{pauses, stage, visit};
    if (stage.packet == nullptr) {
        // With its packets on their way, it is idle for a good reason.
        walk.follow(trace.requester, leg.requester.host, leg.posted, trace.first_sent, Reason::unposted);
        walk.follow(trace.requester, leg.requester.host, trace.first_sent, end, std::nullopt);
        return;
    }
    const Journey& packet = *stage.packet;
    walk.follow(trace.requester, leg.requester.host, leg.posted, packet.left, Reason::unposted);
    walk.follow(packet);
    if (!stage.has_completed) {
        // Only a READ gets this far in time.
        const bool is_on_its_way = trace.last_packet && trace.last_packet->arrived > end;
        walk.follow(trace.responder, packet.receiver, packet.arrived,
                    is_on_its_way ? trace.last_packet->left : end,
                    trace.timed_out > Duration{} ? std::optional{Reason::recovering} : std::nullopt);
        if (is_on_its_way && leg.is_read) {
            walk.follow(*trace.last_packet);
        }
        return;
    }
    const Time answered = trace.answer ? trace.answer->left : end;
    const Time first_answered = std::min(trace.acknowledged, answered);
    walk.follow(trace.responder, packet.receiver, packet.arrived, first_answered, Reason::receive_buffer);
    walk.add(first_answered, answered, {Reason::recovering, {leg.requester.host, 0}});
    if (trace.answer) {
        Walk{pauses, stage,
             [&](Time begin, Time until, Delay delay) {
                 delay.is_of_ack = !leg.is_read;
                 visit(begin, until, delay);
             }}
            .follow(*trace.answer);
        walk.add(trace.answer->arrived, end, {Reason::receive_buffer, {leg.requester.host, 0}});
    }
}

void fit_to(Delays& delays, double excess_us, bool is_of_job, CableEnd source) {
    double over = -excess_us;
    for (const auto& [delay, us] : delays) {
        over += us;
    }
    const auto take_from = [&](auto is_chosen) {
        double chosen = 0;
        for (const auto& [delay, us] : delays) {
            chosen += is_chosen(delay) ? us : 0;
        }
        const double taken = std::clamp(over, 0.0, chosen);
        for (auto& [delay, us] : delays) {
            us -= is_chosen(delay) && taken > 0 ? us * taken / chosen : 0;
        }
        over -= taken;
    };
    take_from([&](const Delay& delay) {
        return is_of_job && (delay.reason == Reason::own_traffic || delay.reason == Reason::unposted);
    });
    take_from([](const Delay& delay) { return delay.cause() <= Cause::rate_limited; });
    take_from([](const Delay& /*delay*/) { return true; });
    delays[{Reason::longer_path, source}] = -over;
    std::erase_if(delays, [](const auto& each) { return each.second < half_a_tick_us; });
}

}  // namespace spindrift::apps::explain
