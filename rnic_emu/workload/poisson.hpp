// One host's Poisson arrivals, drawn one at a time. Nothing but their settings decides them.
#pragma once

#include "rnic_emu/workload/settings.hpp"

namespace spindrift::rnic::workload {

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

}  // namespace spindrift::rnic::workload
