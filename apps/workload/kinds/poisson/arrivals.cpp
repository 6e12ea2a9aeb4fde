#include "apps/workload/kinds/poisson/arrivals.hpp"

#include <cmath>

#include "apps/workload/kinds/flows/flows.hpp"

namespace spindrift::apps::workload {

std::unique_ptr<Workload> PoissonSettings::start(const Workload::Context& context) const {
    const auto draw = [arrivals = PoissonArrivals{*this}]() mutable { return arrivals.next(); };
    return std::make_unique<Flows>(context, DrawnFlows{draw, warmup, duration, verify, waits_for_peer});
}

/// Poisson processes add up to one.
std::vector<Part> PoissonSettings::split(std::size_t most) const {
    std::vector<Part> parts;
    PoissonSettings part = *this;
    part.flows_per_second /= static_cast<double>(most);
    for (; parts.size() < most; part.seed = mix(part.seed)) {
        parts.emplace_back(part);
    }
    return parts;
}

std::optional<PlannedFlow> PoissonArrivals::next() {
    const Duration end = settings_.warmup + settings_.duration;
    const double gap =
        -std::log(1 - random_.uniform()) / settings_.flows_per_second * Duration::ticks_per_second;
    if (gap >= static_cast<double>((end - last_).ticks)) {
        last_ = end;
        return std::nullopt;
    }
    last_ += Duration{static_cast<std::int64_t>(gap)};

    const std::vector<wire::IpAddress>& peers = *settings_.peers;
    std::size_t peer = random_.below(peers.size() - (settings_.own_index ? 1 : 0));
    peer += peer >= settings_.own_index.value_or(peers.size()) ? 1 : 0;
    return PlannedFlow{peers[peer], last_, settings_.sizes->draw(random_)};
}

}  // namespace spindrift::apps::workload
