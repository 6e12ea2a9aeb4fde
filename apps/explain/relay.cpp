#include "apps/explain/relay.hpp"

namespace spindrift::apps::explain {
namespace {

const Trace* find(std::span<const Trace> traces, auto is_it) {
    const auto found = std::ranges::find_if(traces, is_it, &Trace::leg);
    return found != traces.end() ? &*found : nullptr;
}

/// A relay that has a backlog is late because of what it met itself. So the way goes back to the piece that
/// it last had to wait for.
std::optional<Stage> stage_before(const Stage& stage, std::span<const Trace> traces) {
    const Trace* feeder = feeder_of(*stage.trace, traces);
    if (feeder == nullptr) {
        return std::nullopt;
    }
    const Time busy = stage.packet != nullptr ? stage.trace->requester.busy_since(stage.packet->left)
                                              : std::min(stage.trace->first_sent, stage.end);
    const auto later = std::ranges::upper_bound(feeder->piece_ends, busy, {}, &Journey::arrived);
    const Journey* piece = later != feeder->piece_ends.begin() ? &*(later - 1) : nullptr;
    return Stage{feeder, feeder->leg.posted, piece != nullptr ? piece->arrived : busy, piece};
}

}  // namespace

const Trace* feeder_of(const Trace& hop, std::span<const Trace> traces) {
    return find(traces, [&](const Leg& leg) {
        return leg.responder.host == hop.leg.requester.host && !leg.is_to_group();
    });
}

std::vector<Stage> stages_of_broadcast(std::span<const Leg> hops, std::span<const Trace> traces,
                                       bool has_completed) {
    const Leg& whole = traces.front().leg;
    const auto hop_of = [&](const Trace& trace) -> const Leg& { return hops[&trace - traces.data()]; };
    // One that never arrives lasts until its sender gives up.
    const auto end_of = [&](const Trace& trace) {
        return trace.arrival().value_or(std::min(hop_of(trace).completed, whole.completed));
    };
    const Trace& last = *std::ranges::max_element(traces, {}, end_of);
    std::vector<Stage> stages{stage_of(last, end_of(last), last.arrival().has_value())};
    while (const std::optional<Stage> earlier = stage_before(stages.back(), traces)) {
        stages.back().begin = earlier->end;
        stages.push_back(*earlier);
    }
    // After a fallback, the time up to it is the group's.
    if (const Trace* group = find(traces, [](const Leg& leg) { return leg.is_to_group(); });
        group != nullptr && group != stages.back().trace) {
        stages.back().begin = hop_of(*stages.back().trace).posted;
        stages.push_back({group, whole.posted, stages.back().begin});
    }
    std::ranges::reverse(stages);
    // What is left is a receive buffer's, unless the root was waiting for a receiver that is lost.
    if (const Trace* root = stages.front().trace; root->timed_out > Duration{}) {
        stages.push_back({root, stages.back().end, whole.completed});
    } else if (has_completed) {
        stages.back().end = whole.completed;
    }
    std::erase_if(stages, [](const Stage& stage) { return stage.end <= stage.begin; });
    return stages;
}

}  // namespace spindrift::apps::explain
