// Oblivious spraying, as Ultra Ethernet's simulator has it: each value once in a cycle, in a new order for
// each cycle. It hears nothing of the paths.
#pragma once

#include <bit>

#include "common/config/section.hpp"
#include "rnic_emu/entropy/scheme.hpp"

namespace spindrift::rnic::entropy {

class Oblivious {
public:
    static constexpr std::string_view name = "oblivious";

    struct Settings {
        static constexpr std::string_view help = "Spraying that takes no notice of congestion.";

        std::uint32_t values = 128;

        friend void describe(config::Section& section, Settings& settings) {
            section.key("values", settings.values, "The source ports that a QP uses. A power of two.",
                        {.min = 1, .max = max_values});
            if (!std::has_single_bit(settings.values)) {
                section.error("values", "expected a power of two");
            }
        }
    };

    struct State {
        Value turn = 0;
        Value order = 0;
    };

    Oblivious(const Settings& settings, const Setup& setup) : values_(settings.values), random_(setup.seed) {}

    Value next(State& state) {
        if (state.turn == 0) {
            state.order = static_cast<Value>(random_.below(values_));
        }
        const auto value = static_cast<Value>(state.turn ^ state.order);
        state.turn = static_cast<Value>((state.turn + 1) & (values_ - 1));
        return value;
    }

private:
    std::uint32_t values_;
    Random random_;
};

}  // namespace spindrift::rnic::entropy
