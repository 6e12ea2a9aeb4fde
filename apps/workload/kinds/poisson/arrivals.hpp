// One host's Poisson arrivals, drawn one at a time. Nothing but their settings decides them.
#pragma once

#include "apps/workload/kinds/flows/lists.hpp"
#include "apps/workload/kinds/poisson/size_distribution.hpp"

namespace spindrift::apps::workload {

struct PoissonSettings {
    /// Each is as likely as the others. All hosts can share one list, in which `own_index` is passed over.
    std::shared_ptr<const std::vector<wire::IpAddress>> peers;
    std::optional<std::size_t> own_index;
    std::shared_ptr<const SizeDistribution> sizes;
    double flows_per_second = 0;
    Duration warmup;
    Duration duration;
    std::uint64_t seed = 0;
    bool verify = true;
    /// As for a list.
    bool waits_for_peer = true;

    std::unique_ptr<Workload> start(const Workload::Context& context) const;
    std::vector<Part> split(std::size_t most) const;
    Profile profile() const {
        return {.is_counted = false, .timing = Profile::Timing::drawn, .warmup = warmup};
    }
    void list_loads(const LoadSink& /*offer*/) const {}
};

class PoissonArrivals {
public:
    explicit PoissonArrivals(const PoissonSettings& settings) : settings_(settings), random_(settings.seed) {}

    /// Empty once the warm-up and the duration have passed.
    std::optional<PlannedFlow> next();

private:
    PoissonSettings settings_;
    Random random_;
    Duration last_;
};

}  // namespace spindrift::apps::workload
