// The 24-bit packet sequence number, whose arithmetic wraps.
#pragma once

#include <cstdint>

namespace spindrift::wire {

class Psn {
public:
    static constexpr std::uint32_t mask = 0xffffff;
    /// The most packets that may be unacknowledged: beyond it, old and new cannot be told apart.
    static constexpr std::uint32_t half_space = 1U << 23;

    constexpr Psn() = default;
    constexpr explicit Psn(std::uint64_t value) : value_(static_cast<std::uint32_t>(value) & mask) {}

    constexpr std::uint32_t value() const { return value_; }

    constexpr Psn operator+(std::uint32_t packets) const { return Psn{value_ + packets}; }
    constexpr Psn operator-(std::uint32_t packets) const { return Psn{value_ - packets}; }
    constexpr Psn& operator+=(std::uint32_t packets) { return *this = *this + packets; }

    /// How far this is ahead of `other`, from -2^23 to 2^23 - 1. There is no `<`: it would not be an order.
    constexpr std::int32_t operator-(Psn other) const {
        return static_cast<std::int32_t>((value_ - other.value_) << 8) >> 8;
    }

    constexpr bool operator==(const Psn&) const = default;

private:
    std::uint32_t value_ = 0;
};

}  // namespace spindrift::wire
