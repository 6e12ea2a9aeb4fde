// The values of `rnic.recovery` beside "gbn". A new one is a file in this folder, and an entry here.
#pragma once

#include "rnic_emu/recovery/fasr.hpp"
#include "rnic_emu/recovery/irn.hpp"
#include "rnic_emu/recovery/nic_sr.hpp"

namespace spindrift::rnic::recovery {

using Schemes = SchemeList<NicSr, Irn, Fasr>;

}  // namespace spindrift::rnic::recovery
