// A Linux interface with the RNIC's MAC and addresses, for the traffic that is not RoCEv2.
#pragma once

#include <string>

#include "common/os/descriptor.hpp"
#include "rnic_emu/config/settings.hpp"

namespace spindrift::rnic::verbs {

/// It goes when the descriptor is closed. Throws `std::system_error`.
os::Descriptor open_tap(const std::string& name, const PortSettings& port);

}  // namespace spindrift::rnic::verbs
