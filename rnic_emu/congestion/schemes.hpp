// The values of `rnic.congestion_control`. A new one is a file in this folder, and an entry here.
#pragma once

#include "rnic_emu/congestion/dcqcn.hpp"
#include "rnic_emu/congestion/none.hpp"

namespace spindrift::rnic::congestion {

using Schemes = SchemeList<Dcqcn, None>;

}  // namespace spindrift::rnic::congestion
