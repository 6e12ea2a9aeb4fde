// The virtual clock's driver for a scenario: a deterministic event loop over cables.
#pragma once

#include "common/driver/driver.hpp"

namespace spindrift {

/// `packet_capacity` is the most bytes of a frame that are ever stored.
std::unique_ptr<Driver> make_virtual_driver(std::uint32_t packet_capacity);

}  // namespace spindrift
