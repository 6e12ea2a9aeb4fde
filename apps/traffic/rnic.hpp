// Workloads are clients of the RNIC, and use the names of its API as their own.
#pragma once

#include "rnic_emu/api/share.hpp"
#include "rnic_emu/api/work_request.hpp"

namespace spindrift::rnic {
class Device;
}

namespace spindrift::apps::workload {
using namespace rnic;
}
