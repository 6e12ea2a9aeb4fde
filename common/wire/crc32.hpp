// CRC-32 as Ethernet, zlib and the ICRC define it, alone or fused with a copy.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace spindrift::wire {

/// A CRC in progress: the shift register, which starts as all ones and is inverted at the end.
using CrcState = std::uint32_t;
inline constexpr CrcState crc_start = 0xffffffff;

/// One implementation. `crc32` is the best that this CPU runs.
struct Crc32 {
    static constexpr std::size_t mask_length = 64;
    /// Up to this length, one call of `masked` after a plain copy is faster than two calls.
    static constexpr std::size_t short_length = 320;

    const char* name;
    CrcState (*update)(CrcState state, const std::byte* data, std::size_t length);
    /// Also copies the data to `to`, which does not overlap it.
    CrcState (*copy)(CrcState state, std::byte* to, const std::byte* data, std::size_t length);
    /// From `crc_start`, with `mask_length` bytes of `mask` ORed into the first bytes. `length` is at
    /// least 48.
    CrcState (*masked)(const std::byte* mask, const std::byte* data, std::size_t length);
};

/// ISA-L's CRC, and a separate copy.
extern const Crc32 library_crc32;

/// Those that copy for free, as far as the CPU has their instructions. The best comes last.
std::span<const Crc32> native_crc32s();

extern const Crc32 crc32;

}  // namespace spindrift::wire
