// Durations, rates and sizes as a decimal number and a unit, converted exactly.
#include "common/config/quantity.hpp"

#include <algorithm>
#include <array>
#include <charconv>

#include <fmt/core.h>

#include "common/config/text.hpp"

namespace spindrift::config {
namespace {

struct Unit {
    std::string_view name;
    std::uint64_t scale;
    /// A power of ten, for a unit that is finer than what is counted.
    int exponent = 0;
};

struct Quantity {
    std::span<const Unit> units;
    std::string_view units_hint;
    std::string_view resolution;
    std::uint64_t max;
    std::string_view max_text;
    /// What a number without a unit counts in. If 0, only "0" may lack one.
    std::uint64_t bare_scale = 0;
    /// Those of ns-3 that a config lacks.
    std::span<const Unit> printed_units;
    bool is_rounded = false;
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

// From ns-3's src/core/model/time.cc and src/network/utils/data-rate.cc.
constexpr std::array<Unit, 3> ns3_time_units{
    {{"ps", second / giga, -3}, {"fs", second / giga, -6}, {"y", second * 86400 * 365}}};
constexpr std::array<Unit, 14> ns3_rate_units{{{"Bps", 8},
                                               {"KBps", 8 * kilo},
                                               {"MBps", 8 * mega},
                                               {"GBps", 8 * giga},
                                               {"B/s", 8},
                                               {"KB/s", 8 * kilo},
                                               {"MB/s", 8 * mega},
                                               {"GB/s", 8 * giga},
                                               {"Kib/s", 1ULL << 10},
                                               {"Mib/s", 1ULL << 20},
                                               {"Gib/s", 1ULL << 30},
                                               {"KiB/s", 8ULL << 10},
                                               {"MiB/s", 8ULL << 20},
                                               {"GiB/s", 8ULL << 30}}};

// The limits leave room to add a few of them without overflow.
constexpr Quantity durations{time_units, "the units are ns, us, ms, s, min, h and d", "0.01ns",
                             second * 86400 * 365, "365d"};
constexpr Quantity rates{rate_units, "the units are bps, Kbps, Mbps, Gbps and Tbps", "1bps", 100 * tera,
                         "100Tbps"};
constexpr Quantity sizes{size_units,   "the units are B, KB, MB, GB and TB, or KiB, MiB, GiB and TiB",
                         "1B",         1ULL << 60,
                         "1048576TiB", 1};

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

/// `digits` times ten to the `exponent`. A double could not hold every size.
struct Decimal {
    __uint128_t digits = 0;
    std::int64_t exponent = 0;
    /// It had more digits than are kept.
    bool is_cut = false;
};

/// Takes the number off the front of `text`.
Decimal take_number(std::string_view& text) {
    constexpr std::uint64_t most_digits = 10'000'000 * tera;  // With the largest scale, it fits 128 bits.
    const std::string_view number = text.substr(0, text.find_first_not_of("0123456789."));
    if (number.find_first_not_of('.') == std::string_view::npos || std::ranges::count(number, '.') > 1) {
        throw BadValue{};
    }
    text.remove_prefix(number.size());
    Decimal decimal;
    bool is_fraction = false;
    for (const char letter : number) {
        if (letter == '.') {
            is_fraction = true;
        } else if (decimal.digits < most_digits) {
            decimal.digits = decimal.digits * 10 + static_cast<unsigned>(letter - '0');
            decimal.exponent -= is_fraction ? 1 : 0;
        } else {
            decimal.is_cut |= letter != '0';
            decimal.exponent += is_fraction ? 0 : 1;
        }
    }
    if (text.starts_with('e') || text.starts_with('E')) {
        const std::string_view rest = text.substr(text.substr(1).starts_with('+') ? 2 : 1);
        std::int16_t exponent = 0;
        if (const auto [end, failure] = std::from_chars(rest.begin(), rest.end(), exponent);
            failure == std::errc{}) {
            decimal.exponent += exponent;
            text = {end, rest.end()};
        }
    }
    return decimal;
}

std::uint64_t scaled(const Decimal& number, const Unit& unit, const Quantity& quantity) {
    __uint128_t count = number.digits * unit.scale;
    std::int64_t exponent = number.exponent + unit.exponent;
    for (; exponent > 0 && count <= quantity.max; --exponent) {
        count *= 10;
    }
    bool is_exact = !number.is_cut;
    for (; exponent < 0; ++exponent) {
        is_exact &= count % 10 == 0;
        count = (count + (exponent == -1 ? 5 : 0)) / 10;
    }
    if (count > quantity.max) {
        throw BadValue{fmt::format("the most is {}", quantity.max_text)};
    }
    if (!is_exact && !quantity.is_rounded) {
        throw BadValue{fmt::format("it is not a multiple of {}", quantity.resolution)};
    }
    return static_cast<std::uint64_t>(count);
}

std::uint64_t read_quantity(std::string_view written, const Quantity& quantity) {
    std::string_view text = trim(written);
    if (text.starts_with('-')) {
        throw BadValue{"it cannot be negative"};
    }
    text.remove_prefix(text.starts_with('+') ? 1 : 0);
    const Decimal number = take_number(text);
    const std::string_view unit = trim(text);
    if (unit.starts_with(',')) {
        throw BadValue{"write the number without a comma"};
    }
    if (unit.empty() && (quantity.bare_scale != 0 || number.digits == 0)) {
        return scaled(number, {unit, quantity.bare_scale}, quantity);
    }
    for (const std::span<const Unit> units : {quantity.units, quantity.printed_units}) {
        for (const Unit& candidate : units) {
            if (is_spelling_of(unit, candidate.name)) {
                return scaled(number, candidate, quantity);
            }
        }
    }
    throw BadValue{std::string{quantity.units_hint}};
}

std::string text_of(const Value& value) {
    const auto* string = std::get_if<std::string>(&value.scalar);
    return string != nullptr ? *string : to_toml(value.scalar);
}

Quantity as_printed(Quantity quantity, std::span<const Unit> more_units, std::uint64_t bare_scale) {
    quantity.bare_scale = bare_scale;
    quantity.printed_units = more_units;
    quantity.is_rounded = true;
    return quantity;
}

Rate link_rate(std::uint64_t bits_per_second) {
    if (bits_per_second < kilo) {
        throw BadValue{"the least is 1Kbps"};
    }
    return {bits_per_second};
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

Rate read_printed_rate(std::string_view text) {
    return link_rate(read_quantity(text, as_printed(rates, ns3_rate_units, 1)));
}

Duration read_printed_duration(std::string_view text, Duration unit) {
    return {
        static_cast<std::int64_t>(read_quantity(text, as_printed(durations, ns3_time_units, unit.ticks)))};
}

Duration Format<Duration>::read(const Value& value) {
    return {static_cast<std::int64_t>(read_quantity(text_of(value), durations))};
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
    return link_rate(read_quantity(text_of(value), rates));
}

Scalar Format<Rate>::write(Rate rate) {
    return rate.bits_per_second == 0 ? "0bps" : *write_quantity(rate.bits_per_second, rate_units);
}

Bytes Format<Bytes>::read(const Value& value) {
    return {read_quantity(text_of(value), sizes)};
}

Scalar Format<Bytes>::write(Bytes size) {
    if (size.count == 0 || (size.count % 1000 != 0 && size.count % 1024 != 0)) {
        return static_cast<std::int64_t>(size.count);
    }
    return *write_quantity(size.count, size_units);
}

}  // namespace spindrift::config
