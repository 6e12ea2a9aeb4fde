// Sizes and rates that carry their unit.
#pragma once

#include "common/core/time.hpp"

namespace spindrift {

struct Bytes {
    std::uint64_t count = 0;

    constexpr auto operator<=>(const Bytes&) const = default;
};

constexpr Bytes kibibytes(std::uint64_t count) {
    return {count << 10};
}
constexpr Bytes mebibytes(std::uint64_t count) {
    return {count << 20};
}

struct Rate {
    std::uint64_t bits_per_second = 0;

    /// How long `bytes` take, rounded up. It divides, so a hot path keeps a `Shaper` instead.
    constexpr Duration time_for(std::uint64_t bytes) const {
        const auto scaled_bits = __uint128_t{bytes} * 8 * Duration::ticks_per_second;
        return {static_cast<std::int64_t>((scaled_bits + bits_per_second - 1) / bits_per_second)};
    }

    constexpr Bytes bytes_in(Duration span) const {
        const auto scaled_bits = __uint128_t{bits_per_second} * static_cast<std::uint64_t>(span.ticks);
        return {static_cast<std::uint64_t>(scaled_bits / 8 / Duration::ticks_per_second)};
    }

    constexpr double gbps() const { return static_cast<double>(bits_per_second) / 1e9; }
    constexpr auto operator<=>(const Rate&) const = default;
};

constexpr Rate mbps(std::uint64_t count) {
    return {count * 1'000'000};
}
constexpr Rate gbps(std::uint64_t count) {
    return mbps(count * 1000);
}

}  // namespace spindrift
