// Changes a header of a RoCEv2 frame and its ICRC together, in constant time. A CRC is linear, so the new one
// follows from the changed bits and their distance from the end. A frame that was corrupt stays corrupt.
#pragma once

#include "common/wire/frame.hpp"

namespace spindrift::wire {

/// What the ICRC changes by, if the four bytes `distance` before it change by the XOR `difference`, which is
/// read little-endian.
std::uint32_t icrc_difference(std::uint32_t difference, std::uint32_t distance);

/// The ICRC must cover all four bytes at `offset`, or at least those that change.
inline void patch_word(const Frame& frame, std::uint32_t offset, std::uint32_t raw) {
    const std::uint32_t difference = load<std::uint32_t>(frame.data + offset) ^ raw;
    std::byte* icrc = frame.data + frame.icrc_offset();
    store(frame.data + offset, raw);
    store(icrc, load<std::uint32_t>(icrc) ^ icrc_difference(difference, frame.icrc_offset() - offset));
}

}  // namespace spindrift::wire
