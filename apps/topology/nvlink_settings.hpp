// The servers of a fabric of GPUs.
#pragma once

#include "common/core/units.hpp"

namespace spindrift::apps::workload {

struct NvLinkSettings {
    /// Host h is in server h / `gpus_per_server`. With 1 there is no NVLink.
    std::uint32_t gpus_per_server = 1;
    /// Out of each GPU, and into it.
    Rate rate;
    /// From one GPU to another.
    Duration delay;

    /// With its acknowledgement.
    Duration idle_time(std::uint64_t bytes) const { return rate.time_for(bytes) + delay * 2; }
};

}  // namespace spindrift::apps::workload
