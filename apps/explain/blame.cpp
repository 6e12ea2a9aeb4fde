#include "apps/explain/blame.hpp"

namespace spindrift::apps::explain {
namespace {

using Weights = std::map<CableEnd, double>;

Weights losses_of(const Trace& trace) {
    Weights weights;
    for (const auto& [loss, count] : trace.losses) {
        if (loss.port) {
            weights[{loss.node, *loss.port}] += static_cast<double>(count);
        }
    }
    return weights;
}

/// Marks, delay and telemetry all follow a queue. A wait of a few frames is none.
Weights queues_of(const Scene& scene, const Trace& trace) {
    constexpr std::uint64_t few = 4;
    Weights weights;
    for (const auto& [port, waits] : trace.waits) {
        if (std::ranges::max(waits.longest) >
            scene.topology.link_at(port.node, port.port).rate.time_for(few * scene.plan.mtu())) {
            weights[port] = waits.total.seconds();
        }
    }
    return weights;
}

Weights signals_of(const Scene& scene, const Trace& trace) {
    const auto& marks = trace.marks.empty() ? trace.earlier_marks : trace.marks;
    const Weights weights =
        trace.has_receipts ? queues_of(scene, trace) : Weights{marks.begin(), marks.end()};
    return weights.empty() ? losses_of(trace) : weights;
}

}  // namespace

void Blame::add(const Scene& scene, const Delays& delays, const Trace& trace) {
    for (const auto& [delay, us] : delays) {
        Weights weights;
        if (delay.reason == Reason::paced || delay.reason == Reason::congestion_window) {
            weights = signals_of(scene, trace);
        } else if (delay.cause() == Cause::recovery) {
            weights = losses_of(trace);
        } else if (delay.reason != Reason::window && delay.reason != Reason::longer_path) {
            weights[delay.root] = 1;
        }
        double sum = 0;
        std::ranges::for_each(weights, [&](const auto& each) { sum += each.second; });
        for (const auto& [port, weight] : weights) {
            ports[port] += us * weight / sum;
        }
        unplaced += weights.empty() ? us : 0;
    }
}

std::optional<CableEnd> Blame::worst() const {
    const auto most = std::ranges::max_element(ports, {}, [](const auto& each) { return each.second; });
    return most != ports.end() && most->second > unplaced ? std::optional{most->first} : std::nullopt;
}

}  // namespace spindrift::apps::explain
