// Starts DPDK's environment: quietly, and with no privilege that the settings do not call for.
#pragma once

#include <span>

#include "common/core/units.hpp"
#include "common/driver/dpdk/cpus.hpp"
#include "common/driver/dpdk/settings.hpp"

namespace spindrift::dpdk {

bool uses_hugepages(const Settings& settings, std::span<const DeviceSettings> devices);

/// The EAL's command line. It gets one lcore, the calling thread, which keeps off the pollers' CPUs if
/// `allowed` has others. `memory` is what to reserve without hugepages; it is committed only as it is used.
std::vector<std::string> eal_arguments(const Settings& settings, std::span<const DeviceSettings> devices,
                                       const Cpus& allowed, Bytes memory);

/// Once in a process. Throws `Error`.
void start_eal(const Settings& settings, std::span<const DeviceSettings> devices, Bytes memory);

/// The CPUs of the EAL's worker lcores. It has some only if the user's own arguments name them.
Cpus eal_worker_cpus();

/// What DPDK has complained of since the last call, on one line. Its log is kept for this instead of being
/// printed, unless the user's arguments have `--log-level`.
std::string take_dpdk_complaints();

}  // namespace spindrift::dpdk
