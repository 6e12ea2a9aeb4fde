// The virtual clock's driver for a daemon: one engine, whose outlets are pcap files.
#pragma once

#include "common/driver/driver.hpp"

namespace spindrift {

struct ReplayedDevice {
    /// Its frames arrive at their times.
    std::optional<std::filesystem::path> input;
    std::uint32_t mtu = 0;
};

/// With a device for each outlet. Throws `capture::BadCapture`.
std::unique_ptr<Driver> make_replay_driver(std::vector<ReplayedDevice> devices);

}  // namespace spindrift
