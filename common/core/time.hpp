// Time as the engines see it, under either clock.
#pragma once

#include <compare>
#include <cstdint>
#include <limits>

namespace spindrift {

/// A span of time in ticks of 10 ps: one byte at 800 Gb/s, so a byte is a whole number of ticks at every
/// standard Ethernet rate.
struct Duration {
    static constexpr std::int64_t ticks_per_nanosecond = 100;
    static constexpr std::int64_t ticks_per_second = ticks_per_nanosecond * 1'000'000'000;

    std::int64_t ticks = 0;

    constexpr double seconds() const { return static_cast<double>(ticks) / ticks_per_second; }
    constexpr double microseconds() const {
        return static_cast<double>(ticks) / (ticks_per_nanosecond * 1000);
    }
    constexpr std::int64_t nanoseconds() const { return ticks / ticks_per_nanosecond; }

    constexpr Duration operator+(Duration other) const { return {ticks + other.ticks}; }
    constexpr Duration operator-(Duration other) const { return {ticks - other.ticks}; }
    constexpr Duration operator*(std::int64_t factor) const { return {ticks * factor}; }
    constexpr Duration operator/(std::int64_t divisor) const { return {ticks / divisor}; }
    constexpr std::int64_t operator/(Duration other) const { return ticks / other.ticks; }
    constexpr Duration& operator+=(Duration other) { return *this = *this + other; }
    constexpr auto operator<=>(const Duration&) const = default;
};

constexpr Duration nanoseconds(std::int64_t count) {
    return {count * Duration::ticks_per_nanosecond};
}
constexpr Duration microseconds(std::int64_t count) {
    return nanoseconds(count * 1000);
}
constexpr Duration milliseconds(std::int64_t count) {
    return microseconds(count * 1000);
}
constexpr Duration seconds(std::int64_t count) {
    return milliseconds(count * 1000);
}

/// An instant, counted from when the node started polling. It is unsigned, and so lasts 5.8 years.
struct Time {
    std::uint64_t ticks = 0;

    /// A deadline that is not set. Add nothing to it.
    static constexpr Time never() { return {std::numeric_limits<std::uint64_t>::max()}; }

    constexpr double seconds() const { return static_cast<double>(ticks) / Duration::ticks_per_second; }

    constexpr Time operator+(Duration span) const { return {ticks + static_cast<std::uint64_t>(span.ticks)}; }
    constexpr Time& operator+=(Duration span) { return *this = *this + span; }
    constexpr Duration operator-(Time earlier) const {
        return {static_cast<std::int64_t>(ticks - earlier.ticks)};
    }
    constexpr auto operator<=>(const Time&) const = default;
};

}  // namespace spindrift
