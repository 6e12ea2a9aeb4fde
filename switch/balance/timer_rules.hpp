// The limits that every timer key of the schemes that move flows has.
#pragma once

#include "common/config/section.hpp"

namespace spindrift::switching {

/// `unset` is the default, as the reference gives it.
inline config::Rules<Duration> timer_rules(std::string_view unset) {
    return {.min = nanoseconds(1), .max = seconds(60), .unset = unset};
}

}  // namespace spindrift::switching
