// The driver on DPDK lcores, in real time: an outlet is a device, and a cable is a pair of rings.
#pragma once

#include "common/driver/dpdk/settings.hpp"
#include "common/driver/driver.hpp"

namespace spindrift::dpdk {

/// With the layout, all that must be known before DPDK's memory is set aside.
struct LivePlan {
    struct Node {
        /// An index into `Settings::lcores`.
        std::size_t lcore = 0;
        /// What its engine would like to be able to hold. The driver adds what can be in flight on its
        /// cables.
        std::uint32_t packets = 0;
    };

    Settings dpdk;
    std::vector<Node> nodes;
    /// For each outlet, on the lcores of its nodes.
    std::vector<DeviceSettings> devices;
    /// The longest frame on a cable.
    std::uint32_t packet_capacity = 0;
    Log log;
};

/// Starts the EAL, so there can be one in a process. Throws `Error`.
std::unique_ptr<Driver> make_live_driver(const LivePlan& plan, const Layout& layout);

}  // namespace spindrift::dpdk
