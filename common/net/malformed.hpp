// Counts a frame that failed to parse under the same names in both engines.
#pragma once

#include "common/wire/frame.hpp"

namespace spindrift {

template <typename Drops>
void count_malformed(Drops& drops, wire::ParseError error) {
    switch (error) {
        case wire::ParseError::truncated:
            ++drops.truncated;
            break;
        case wire::ParseError::bad_ip_header:
            ++drops.bad_ip_header;
            break;
        case wire::ParseError::bad_ip_checksum:
            ++drops.bad_ip_checksum;
            break;
        case wire::ParseError::bad_roce_header:
            ++drops.bad_roce_header;
            break;
        case wire::ParseError::none:
            break;
    }
}

}  // namespace spindrift
