// Counters are plain fields on the hot path. One table per struct gives each its name and its help text.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

namespace spindrift {

/// How the values of several lcores or nodes become one. A level is a sum that can fall too.
enum class Merge : std::uint8_t { sum, level, max };

constexpr std::uint64_t merged(Merge merge, std::uint64_t one, std::uint64_t other) {
    return merge == Merge::max ? std::max(one, other) : one + other;
}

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
        total.*field.member = merged(field.merge, total.*field.member, part.*field.member);
    }
}

/// A counter apart from its struct, for code that does not know the struct.
struct Count {
    std::string_view name;
    std::string_view help;
    Merge merge = Merge::sum;
    std::uint64_t value = 0;
};

using Counts = std::vector<Count>;

template <typename Counters>
Counts counts_of(const Counters& counters) {
    Counts counts;
    for (const CounterField<Counters>& field : Counters::fields()) {
        counts.push_back({field.name, field.help, field.merge, counters.*field.member});
    }
    return counts;
}

/// By name. Those that `total` lacks are appended.
inline void merge_counts(Counts& total, const Counts& part) {
    for (std::size_t index = 0; index < part.size(); ++index) {
        const Count& count = part[index];
        const bool is_in_step = index < total.size() && total[index].name == count.name;
        const auto found = is_in_step ? total.begin() + static_cast<std::ptrdiff_t>(index)
                                      : std::ranges::find(total, count.name, &Count::name);
        if (found != total.end()) {
            found->value = merged(count.merge, found->value, count.value);
        } else {
            total.push_back(count);
        }
    }
}

}  // namespace spindrift
