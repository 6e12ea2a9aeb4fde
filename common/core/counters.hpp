// Counters are plain fields on the hot path. One table per struct gives each its name and its help text.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>

namespace spindrift {

/// How the values of several lcores or nodes become one.
enum class Merge : std::uint8_t { sum, max };

/// A row of `Counters::fields()`, a static function that returns an array of them.
template <typename Counters>
struct CounterField {
    std::string_view name;
    std::uint64_t Counters::* member;
    std::string_view help;
    Merge merge = Merge::sum;
};

template <typename Counters>
void merge_counters(Counters& total, const Counters& part) {
    static_assert(sizeof(Counters) == Counters::fields().size() * sizeof(std::uint64_t),
                  "a field has no row");
    for (const CounterField<Counters>& field : Counters::fields()) {
        std::uint64_t& value = total.*field.member;
        value = field.merge == Merge::sum ? value + part.*field.member : std::max(value, part.*field.member);
    }
}

}  // namespace spindrift
