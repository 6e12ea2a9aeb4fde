// What a config needs of this host and would not find, for `--check`. It does not start DPDK.
#pragma once

#include <span>

#include "common/driver/dpdk/settings.hpp"

namespace spindrift::dpdk {

/// A sentence for each thing that would stop the start or slow a NIC down, with its remedy.
std::vector<std::string> survey_host(const Settings& settings, std::span<const DeviceSettings> devices);

}  // namespace spindrift::dpdk
