// The files in sysfs that change: a port's state and its counters.
#pragma once

namespace spindrift::rnic::verbs {

/// Writes them anew for every device under `sysfs`. If the RNIC does not answer, they stay as they are.
void refresh_port_files(const char* sysfs);

}  // namespace spindrift::rnic::verbs
