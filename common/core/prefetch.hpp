// A hint to the CPU, for state that is known a little before it is used.
#pragma once

#include <cstddef>

namespace spindrift {

inline constexpr std::size_t cache_line = 64;

/// Starts to fetch the first `Length` bytes of an object that is about to be changed.
template <typename T, std::size_t Length = sizeof(T)>
[[gnu::always_inline]] inline void prefetch(const T& object) {
    const auto* bytes = reinterpret_cast<const std::byte*>(&object);
#pragma GCC unroll 16
    for (std::size_t offset = 0; offset < Length; offset += cache_line) {
        __builtin_prefetch(bytes + offset, 1);
    }
    if constexpr (alignof(T) < cache_line) {
        __builtin_prefetch(bytes + Length - 1, 1);
    }
}

}  // namespace spindrift
