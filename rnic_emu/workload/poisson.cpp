#include "rnic_emu/workload/poisson.hpp"

#include <cmath>

namespace spindrift::rnic::workload {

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

}  // namespace spindrift::rnic::workload
