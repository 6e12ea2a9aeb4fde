// The values of `rnic.scheduler`. A new one is a file in this folder, and an entry here.
#pragma once

#include "rnic_emu/scheduler/palos.hpp"
#include "rnic_emu/scheduler/round_robin.hpp"

namespace spindrift::rnic::scheduler {

using Schemes = SchemeList<RoundRobin, Palos>;

}  // namespace spindrift::rnic::scheduler
