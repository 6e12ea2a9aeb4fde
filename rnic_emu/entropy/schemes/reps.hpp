// REPS, recycled entropy packet spraying (Bonato et al., EuroSys 2026, arXiv:2407.21625). A value whose
// packet met no congestion is used again. After a timeout it tries no new ones for a while, since they may
// lead to the path that has failed.
#pragma once

#include "common/config/section.hpp"
#include "rnic_emu/entropy/scheme.hpp"

namespace spindrift::rnic::entropy {

class Reps {
public:
    static constexpr std::string_view name = "reps";

    struct Settings {
        static constexpr std::string_view help =
            "REPS: spraying that keeps to the paths which have answered well.";

        std::uint32_t values = 128;
        Duration freeze = milliseconds(10);

        friend void describe(config::Section& section, Settings& settings) {
            section.key("values", settings.values, "The source ports that a QP draws from.",
                        {.min = 1, .max = max_values});
            section.key("freeze", settings.freeze,
                        "How long a QP draws no new ones after a timeout. \"0s\" turns that off.",
                        {.min = Duration{}, .max = seconds(60)});
        }
    };

    struct Counters {
        std::uint64_t freezes = 0;

        static constexpr auto fields() {
            return std::to_array<CounterField<Counters>>({
                {"reps_freezes", &Counters::freezes,
                 "Times that a timeout made a QP keep to its known paths"},
            });
        }
    };

    static constexpr std::uint8_t ring_size = 8;

    struct State {
        std::array<Value, ring_size> ring{};
        std::uint8_t head = 0;
        std::uint8_t stored = 0;
        /// The newest in the ring, which have not been used since they came back.
        std::uint8_t valid = 0;
        /// The packets that are left of the exploring after a thaw.
        std::uint8_t exploring = 0;
        /// Timeouts of a frozen QP since its last receipt.
        std::uint8_t silences = 0;
        std::optional<Time> thaws_at;
    };

    Reps(const Settings& settings, const Setup& setup) : settings_(settings), random_(setup.seed) {}

    Value next(State& state) {
        if (state.exploring > 0) {
            if (--state.exploring % ring_size == 0) {
                return draw();
            }
        }
        if (state.valid > 0) {
            return state.ring[(state.head + ring_size - state.valid--) % ring_size];
        }
        if (!state.thaws_at || state.stored == 0) {
            return draw();
        }
        // Frozen, it goes round the old ones.
        if (state.stored < ring_size) {
            return state.ring[random_.below(state.stored)];
        }
        const Value oldest = state.ring[state.head];
        state.head = after(state.head);
        return oldest;
    }

    static void on_receipt(State& state, Time now, Value value, bool is_congested) {
        state.silences = 0;
        if (is_congested) {
            return;
        }
        state.ring[state.head] = value;
        state.head = after(state.head);
        state.stored = one_more(state.stored);
        state.valid = one_more(state.valid);
        if (state.thaws_at && now >= *state.thaws_at) {
            state.thaws_at.reset();
            state.exploring = 16 * ring_size;
        }
    }

    void on_timeout(State& state, Time now) {
        if (!state.thaws_at && state.exploring == 0 && settings_.freeze > Duration{}) {
            state.thaws_at = now + settings_.freeze;
            ++counters_.freezes;
        } else if (state.thaws_at && ++state.silences == most_silences) {
            // Our own rule: all that it knows may have failed, so it forgets that and draws until one
            // answers.
            state = {.thaws_at = state.thaws_at};
        }
    }

    const Counters& counters() const { return counters_; }

private:
    static constexpr std::uint8_t most_silences = 4;

    static std::uint8_t after(std::uint8_t place) { return (place + 1U) % ring_size; }
    static std::uint8_t one_more(std::uint8_t count) { return count < ring_size ? ++count : count; }

    Value draw() { return static_cast<Value>(random_.below(settings_.values)); }

    Settings settings_;
    Random random_;
    Counters counters_;
};

}  // namespace spindrift::rnic::entropy
