// Cuts what is known of a gap into reports. A requester learns of holes only from the 64 PSNs before a
// report's newest, so one who has learnt much at once must tell it in steps.
#pragma once

#include <optional>

#include "common/wire/selective_ack.hpp"

namespace spindrift::wire {

/// Moves `told` towards `known`, no further than one report shows every hole. `next_missing(psn)` is the
/// first hole from there on, or at least `known`.
Psn next_report_end(Psn told, Psn known, auto next_missing) {
    constexpr std::int32_t span = SackEth::span;
    if (known - told <= 0) {
        return told;
    }
    const auto is_missing = [&](Psn psn) { return next_missing(psn) == psn; };
    // The oldest PSN of the mask stands for all before it, so that one must have arrived.
    const Psn hole = next_missing(told);
    Psn end = known - hole >= span ? hole + (SackEth::span - 1) : known;
    while (end != told && is_missing(end - 1)) {
        end = end - 1;
    }
    if (end == told && known - told >= span) {
        for (end = told + SackEth::span; end != known && is_missing(end - 1);) {
            end += 1;
        }
    }
    return end;
}

/// The report on the PSNs from `expected`, which is missing, up to `end`. Empty if there are no others.
std::optional<SackEth> report_up_to(Psn expected, Psn end, auto next_missing) {
    constexpr std::int32_t span = SackEth::span;
    if (end - expected < 2) {
        return std::nullopt;
    }
    std::uint64_t arrived = ~std::uint64_t{0};
    for (Psn hole = next_missing(end - expected > span ? end - SackEth::span : expected); end - hole > 1;
         hole = next_missing(hole + 1)) {
        arrived &= ~(std::uint64_t{1} << (end - hole - 1));
    }
    std::uint64_t missing = 0;
    for (Psn hole = expected; end - hole > 0 && hole - expected < span; hole = next_missing(hole + 1)) {
        missing |= std::uint64_t{1} << (hole - expected);
    }
    return SackEth::make(end - 1, arrived, missing);
}

}  // namespace spindrift::wire
