// Durations, rates and sizes as a decimal number and a unit, converted exactly.
#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "common/config/text.hpp"
#include "common/config/value.hpp"

namespace spindrift::config {
namespace {

struct Unit {
    std::string_view name;
    std::uint64_t scale;
};

struct Quantity {
    std::span<const Unit> units;
    std::string_view units_hint;
    std::string_view resolution;
    std::uint64_t max;
    std::string_view max_text;
};

constexpr std::uint64_t kilo = 1000;
constexpr std::uint64_t mega = kilo * kilo;
constexpr std::uint64_t giga = kilo * mega;
constexpr std::uint64_t tera = kilo * giga;
constexpr std::uint64_t second = Duration::ticks_per_second;

// Of two spellings of a unit, the first is written.
constexpr std::array<Unit, 9> time_units{{{"ns", second / giga},
                                          {"us", second / mega},
                                          {"\u00b5s", second / mega},
                                          {"\u03bcs", second / mega},
                                          {"ms", second / kilo},
                                          {"s", second},
                                          {"min", second * 60},
                                          {"h", second * 3600},
                                          {"d", second * 86400}}};
constexpr std::array<Unit, 10> rate_units{{{"bps", 1},
                                           {"Kbps", kilo},
                                           {"Mbps", mega},
                                           {"Gbps", giga},
                                           {"Tbps", tera},
                                           {"b/s", 1},
                                           {"Kb/s", kilo},
                                           {"Mb/s", mega},
                                           {"Gb/s", giga},
                                           {"Tb/s", tera}}};
constexpr std::array<Unit, 9> size_units{{{"B", 1},
                                          {"KiB", 1ULL << 10},
                                          {"MiB", 1ULL << 20},
                                          {"GiB", 1ULL << 30},
                                          {"TiB", 1ULL << 40},
                                          {"KB", kilo},
                                          {"MB", mega},
                                          {"GB", giga},
                                          {"TB", tera}}};

// The limits leave room to add a few of them without overflow.
constexpr Quantity durations{time_units, "the units are ns, us, ms, s, min, h and d", "0.01ns",
                             second * 86400 * 365, "365d"};
constexpr Quantity rates{rate_units, "the units are bps, Kbps, Mbps, Gbps and Tbps", "1bps", 100 * tera,
                         "100Tbps"};
constexpr Quantity sizes{size_units, "the units are B, KB, MB, GB and TB, or KiB, MiB, GiB and TiB", "1B",
                         1ULL << 60, "1048576TiB"};

/// Letter case is free, except where it tells bits from bytes: "GBps" and "Mb" are refused, "gbps" and "mb"
/// are not.
bool is_spelling_of(std::string_view typed, std::string_view unit) {
    if (!equal_ignoring_case(typed, unit)) {
        return false;
    }
    const std::size_t b = unit.find_first_of("bB");
    const auto has = [&](char first, char last) {
        return std::ranges::any_of(typed, [&](char letter) { return letter >= first && letter <= last; });
    };
    const bool is_mixed_case = has('a', 'z') && has('A', 'Z');
    return b == std::string_view::npos || typed[b] == unit[b] || (!is_mixed_case && typed.size() > 1);
}

std::string_view trim(std::string_view text) {
    text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
    return text.substr(0, text.find_last_not_of(' ') + 1);
}

/// `number` times `scale`. Digits are taken one at a time, since a double cannot hold every size.
std::uint64_t scaled(std::string_view number, std::uint64_t scale, const Quantity& quantity) {
    constexpr std::size_t max_digits = 22;  // With the largest scale, that still fits 128 bits.
    __uint128_t digits = 0;
    __uint128_t divisor = 1;
    bool is_fraction = false;
    if (number.find('.') != std::string_view::npos) {
        number = number.substr(0, number.find_last_not_of('0') + 1);
    }
    for (const char letter : number.substr(0, max_digits)) {
        if (letter == '.') {
            is_fraction = true;
        } else {
            digits = digits * 10 + static_cast<unsigned>(letter - '0');
            divisor *= is_fraction ? 10 : 1;
        }
    }
    const __uint128_t product = digits * scale;
    if (product / divisor > quantity.max) {
        throw BadValue{fmt::format("the most is {}", quantity.max_text)};
    }
    if (product % divisor != 0 || number.size() > max_digits) {
        throw BadValue{fmt::format("it is not a multiple of {}", quantity.resolution)};
    }
    return static_cast<std::uint64_t>(product / divisor);
}

std::uint64_t read_quantity(const Value& value, const Quantity& quantity) {
    const auto* string = std::get_if<std::string>(&value.scalar);
    const std::string written = string != nullptr ? *string : to_toml(value.scalar);
    const std::string_view text = trim(written);
    if (text.starts_with('-')) {
        throw BadValue{"it cannot be negative"};
    }
    const std::string_view number = text.substr(0, text.find_first_not_of("0123456789."));
    const std::string_view unit = trim(text.substr(number.size()));
    if (number.find_first_not_of('.') == std::string_view::npos || std::ranges::count(number, '.') > 1) {
        throw BadValue{};
    }
    if (unit.starts_with(',')) {
        throw BadValue{"write the number without a comma"};
    }
    if (unit.empty() && (&quantity == &sizes || number == "0")) {
        return scaled(number, 1, quantity);
    }
    for (const Unit& candidate : quantity.units) {
        if (is_spelling_of(unit, candidate.name)) {
            return scaled(number, candidate.scale, quantity);
        }
    }
    throw BadValue{std::string{quantity.units_hint}};
}

/// In the largest unit that leaves a whole number, or nothing if none does.
std::optional<std::string> write_quantity(std::uint64_t count, std::span<const Unit> units) {
    const Unit* best = nullptr;
    for (const Unit& unit : units) {
        if (count % unit.scale == 0 && (best == nullptr || unit.scale > best->scale)) {
            best = &unit;
        }
    }
    return best == nullptr ? std::nullopt
                           : std::optional{fmt::format("{}{}", count / best->scale, best->name)};
}

}  // namespace

Duration Format<Duration>::read(const Value& value) {
    return {static_cast<std::int64_t>(read_quantity(value, durations))};
}

Scalar Format<Duration>::write(Duration span) {
    static_assert(Duration::ticks_per_nanosecond == 100, "a tick is the second decimal of a nanosecond");
    if (span.ticks == 0) {
        return "0s";
    }
    return write_quantity(span.ticks, time_units)
        .value_or(fmt::format("{}.{:02}ns", span.ticks / 100, span.ticks % 100));
}

Rate Format<Rate>::read(const Value& value) {
    const Rate rate{read_quantity(value, rates)};
    if (rate.bits_per_second < kilo) {
        throw BadValue{"the least is 1Kbps"};
    }
    return rate;
}

Scalar Format<Rate>::write(Rate rate) {
    return rate.bits_per_second == 0 ? "0bps" : *write_quantity(rate.bits_per_second, rate_units);
}

Bytes Format<Bytes>::read(const Value& value) {
    return {read_quantity(value, sizes)};
}

Scalar Format<Bytes>::write(Bytes size) {
    if (size.count == 0 || (size.count % 1000 != 0 && size.count % 1024 != 0)) {
        return static_cast<std::int64_t>(size.count);
    }
    return *write_quantity(size.count, size_units);
}

}  // namespace spindrift::config
