#include "apps/explain/pause_log.hpp"

#include <ranges>

namespace spindrift::apps::explain {

void PauseLog::on_frame(Time now, CableEnd at, const wire::PfcFrame& frame) {
    const Rate rate = scene_.topology.link_at(at.node, at.port).rate;
    for (Priority priority = 0; priority < priority_count; ++priority) {
        if (!frame.names(priority)) {
            continue;
        }
        const Time end =
            now + rate.time_for(std::uint64_t{frame.quanta[priority].get()} * wire::PfcFrame::quantum_bytes);
        if (std::vector<Pause>& pauses = pauses_[{at, priority}];
            !pauses.empty() && pauses.back().end >= now) {
            pauses.back().end = end;
        } else if (end > now) {
            pauses.push_back({now, end});
        }
    }
}

void PauseLog::on_sent(Time now, CableEnd port, Priority priority) {
    if (const auto found = pauses_.find({port, priority}); found != pauses_.end() && !found->second.empty()) {
        found->second.back().end = std::min(found->second.back().end, now);
    }
}

std::span<const PauseLog::Pause> PauseLog::during(const Stay& stay) const {
    const auto found = pauses_.find({stay.port, stay.priority});
    if (found == pauses_.end()) {
        return {};
    }
    const auto first = std::ranges::upper_bound(found->second, stay.arrived, {}, &Pause::end);
    return {first, std::ranges::lower_bound(first, found->second.end(), stay.left, {}, &Pause::begin)};
}

void PauseLog::on_stay(PortId ingress, const Stay& stay, std::uint32_t bytes) {
    const auto upstream = pauses_.find({scene_.peer_of({stay.port.node, ingress}), stay.priority});
    if (upstream == pauses_.end()) {
        return;
    }
    const std::span own = during(stay);
    Duration paused;
    for (const Pause& pause : own) {
        paused += std::min(pause.end, stay.left) - std::max(pause.begin, stay.arrived);
    }
    // A port that is paused for a tenth of the time already builds a queue at a full load.
    std::optional<std::size_t> reason;
    if (paused * 10 > stay.length()) {
        reason = &own.back() - pauses_.at({stay.port, stay.priority}).data();
    }
    for (Pause& pause : upstream->second | std::views::reverse) {
        if (pause.end <= stay.arrived) {
            break;
        }
        pause.held[{stay.port, reason}] += bytes;
    }
}

CableEnd PauseLog::root_of(Queue queue, const Pause* pause) const {
    // In a deadlock they go in a circle.
    constexpr int most_steps = 32;
    for (int step = 0; step < most_steps && !pause->held.empty(); ++step) {
        std::map<CableEnd, std::uint64_t> by_port;
        for (const auto& [place, bytes] : pause->held) {
            by_port[place.first] += bytes;
        }
        const auto weight = [&](const auto& each) {
            return std::pair{by_port[each.first.first], each.second};
        };
        const auto& [port, reason] = std::ranges::max_element(pause->held, {}, weight)->first;
        if (!reason) {
            return port;
        }
        queue.first = port;
        pause = &pauses_.at(queue)[*reason];
    }
    return scene_.peer_of(queue.first);
}

void PauseLog::split(const Stay& stay, const Visit& visit) const {
    Time reached = stay.arrived;
    for (const Pause& pause : during(stay)) {
        const Time begin = std::max(pause.begin, reached);
        visit(reached, begin, std::nullopt);
        reached = std::min(pause.end, stay.left);
        visit(begin, reached, root_of({stay.port, stay.priority}, &pause));
    }
    visit(reached, stay.left, std::nullopt);
}

}  // namespace spindrift::apps::explain
