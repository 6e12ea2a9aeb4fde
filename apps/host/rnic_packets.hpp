// Fits an RNIC to the packet buffers that its driver has for it.
#pragma once

#include "apps/host/host.hpp"

namespace spindrift::apps {

/// Early packets must leave buffers for the packet that they wait for, and for the RNIC's `control_packets`.
inline void fit_reorder_buffer(workload::HostSettings& settings, std::uint32_t packets,
                               std::uint32_t control_packets) {
    const std::uint32_t room = packets - std::min(packets / 2, control_packets);
    if (room < settings.rnic.reorder_capacity(settings.port.nominal_rate())) {
        settings.rnic.reorder_packets = room;
    }
}

}  // namespace spindrift::apps
