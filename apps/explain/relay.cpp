#include "apps/explain/relay.hpp"

namespace spindrift::apps::explain {

std::vector<Stage> stages_of_broadcast(std::span<const Leg> hops, std::span<const Trace> traces) {
    const Leg& whole = traces.front().leg;
    const auto hop_of = [&](const Trace& trace) -> const Leg& { return hops[&trace - traces.data()]; };
    // One that never arrives lasts until its sender gives up.
    const auto end_of = [&](const Trace& trace) {
        return trace.arrival().value_or(std::min(hop_of(trace).completed, whole.completed));
    };
    const auto find = [&](auto is_it) {
        const auto found = std::ranges::find_if(traces, is_it, &Trace::leg);
        return found != traces.end() ? &*found : nullptr;
    };

    std::vector<Stage> stages;
    for (const Trace* trace = &*std::ranges::max_element(traces, {}, end_of); trace != nullptr;) {
        const NodeId sender = trace->leg.requester.host;
        const Trace* feeder =
            find([&](const Leg& leg) { return leg.responder.host == sender && !leg.is_to_group(); });
        stages.push_back(
            {trace, feeder != nullptr ? end_of(*feeder) : whole.posted, end_of(*trace), !trace->arrival()});
        trace = feeder;
    }
    // After a fallback, the time up to it is the group's.
    if (const Trace* group = find([](const Leg& leg) { return leg.is_to_group(); });
        group != nullptr && group != stages.back().trace) {
        stages.back().begin = hop_of(*stages.back().trace).posted;
        stages.push_back({group, whole.posted, stages.back().begin, true});
    }
    std::ranges::reverse(stages);
    // Once a receiver is lost, a message lasts until the root has heard of the others.
    stages.push_back({stages.front().trace, stages.back().end, whole.completed, true});
    std::erase_if(stages, [](const Stage& stage) { return stage.end <= stage.begin; });
    return stages;
}

}  // namespace spindrift::apps::explain
