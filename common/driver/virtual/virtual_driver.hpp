// The virtual clock's driver for a scenario: a deterministic event loop over cables.
#pragma once

#include "common/driver/driver.hpp"

namespace spindrift {

class Watcher;

/// `packet_capacity` is the most bytes of a frame that are ever stored. `threads` gives each node the number
/// of the thread that runs it, or 0 past its end. Nothing that an engine sees depends on that.
std::unique_ptr<Driver> make_virtual_driver(std::uint32_t packet_capacity,
                                            std::vector<std::uint16_t> threads = {},
                                            Watcher* watcher = nullptr);

}  // namespace spindrift
