// Quantities in the files of other simulators, which programs print and ns-3 reads. Beyond a config's
// spellings they have ns-3's, may lack a unit, and are rounded. Both throw `BadValue`.
#pragma once

#include "common/config/value.hpp"

namespace spindrift::config {

/// A bare number is bits per second.
Rate read_printed_rate(std::string_view text);
/// A bare number counts in `unit`.
Duration read_printed_duration(std::string_view text, Duration unit);

}  // namespace spindrift::config
