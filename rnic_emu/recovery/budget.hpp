// Whether `rnic.on_chip_memory` can hold what has to be on the chip.
#pragma once

#include "rnic_emu/config/settings.hpp"

namespace spindrift::rnic::recovery {

/// A sentence on why it cannot, if so.
std::optional<std::string> budget_problem(const Settings& settings, Rate line_rate,
                                          std::span<const TrafficClass> classes);

}  // namespace spindrift::rnic::recovery
