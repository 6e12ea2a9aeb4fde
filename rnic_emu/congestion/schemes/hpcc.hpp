// HPCC (Li et al., SIGCOMM 2019), algorithm 1. Each switch reports its load and its queue, and the sender
// scales its window so that the busiest link runs just below full. The window is kept as the rate W / T.
#pragma once

#include <utility>

#include "common/config/section.hpp"
#include "rnic_emu/congestion/scheme.hpp"

namespace spindrift::rnic::congestion {

class Hpcc {
public:
    static constexpr std::string_view name = "hpcc";
    static constexpr Needs needs{.telemetry = true};

    struct Settings {
        static constexpr std::string_view help = "HPCC. Its T is `rnic.round_trip`.";

        double eta = 0.95;
        std::uint32_t max_stage = 0;
        std::optional<Rate> additive_increase;
        std::optional<Rate> min_rate;

        friend void describe(config::Section& section, Settings& settings) {
            section.key("eta", settings.eta, "The share of a link that it aims to fill.",
                        {.min = 0.01, .max = 1});
            section.key(
                "max_stage", settings.max_stage,
                "The additive rounds before a multiplicative increase. The authors' scripts have 0, and "
                "their paper 5.",
                {.min = 0, .max = 1000});
            section.key("additive_increase", settings.additive_increase, "W_AI / T, which brings fairness.",
                        {.min = Rate{1},
                         .unset = "0.04% of the line rate, and as many bytes a round where T is below 16us"});
            section.key("min_rate", settings.min_rate, "No cut goes below it.",
                        {.min = Rate{1000}, .unset = "1% of the line rate"});
        }
    };

    struct State {
        double rate = 0;  ///< W / T, in bits a second.
        double reference_rate =
            0;                   ///< Wc / T. It moves once a round, so that one queue is not answered twice.
        double utilisation = 1;  ///< U.
        std::uint32_t stage = 0;
        bool is_round_over = false;
        wire::Telemetry last;  ///< L.
        Time last_at;
        TrimBrake brake;
    };

    Hpcc(const Settings& settings, const Setup& setup)
        : settings_(settings),
          setup_(setup),
          increase_(setup.given_or_share(
              settings.additive_increase,
              0.0004 * std::max(least_round.seconds() / setup.round_trip.seconds(), 1.0))),
          min_rate_(setup.given_or_share(settings.min_rate, 0.01)) {}

    State start() const { return {setup_.bits_per_second(), setup_.bits_per_second()}; }

    void on_acked(State& state, const Acked& acked) const {
        if (acked.telemetry == nullptr) {
            return;
        }
        // The first receipt from a path only gives something to compare with.
        if (acked.telemetry->path != state.last.path) {
            state.last = *acked.telemetry;
            state.last_at = acked.now;
            return;
        }
        state.is_round_over |= acked.ends_round;
        if (measure_inflight(state, acked)) {
            compute_window(state);
        }
    }

    void on_lost(State& state, const Lost& lost) const {
        if (const double factor = state.brake.factor(lost); factor < 1) {
            state.rate = state.reference_rate = std::max(state.rate * factor, min_rate_);
        }
    }

    double window(const State& state) const { return setup_.window_for(state.rate); }
    std::optional<Pace> rate(const State& state, Time /*now*/) const { return setup_.pace_for(state.rate); }

private:
    /// W_AI is a number of bytes, which has to outweigh the noise of whole packets in U. The paper has 80
    /// at 100 Gb/s, which is what 0.04% of the line rate sends in this time.
    static constexpr Duration least_round = microseconds(16);

    /// False if no hop can be compared with its last record.
    bool measure_inflight(State& state, const Acked& acked) const {
        const double base_rtt = setup_.round_trip.seconds();
        double busiest = -1;
        double tau = 0;
        for (std::uint32_t index = 0; index < acked.telemetry->hop_count(); ++index) {
            const wire::Hop hop = acked.telemetry->hops[index];
            wire::Hop& last = state.last.hops[index];
            const Duration elapsed = hop.time_since(last);
            if (!hop.has_unit_of(last) || acked.now - state.last_at > hop.reach() || elapsed > hop.reach()) {
                last = hop;
            } else if (elapsed > Duration{}) {
                const double load = hop.busy_since(last).seconds() / elapsed.seconds() +
                                    std::min(hop.queue(), last.queue()).seconds() / base_rtt;
                tau = load > busiest ? std::min(elapsed.seconds(), base_rtt) : tau;
                busiest = std::max(busiest, load);
                last = hop;
            }
        }
        state.last_at = acked.now;
        state.utilisation += tau / base_rtt * (busiest - state.utilisation);
        return tau > 0;
    }

    void compute_window(State& state) const {
        const bool scales = state.utilisation >= settings_.eta || state.stage >= settings_.max_stage;
        const double factor = scales ? settings_.eta / std::max(state.utilisation, 1e-6) : 1;
        state.rate =
            std::clamp(state.reference_rate * factor + increase_, min_rate_, setup_.bits_per_second());
        if (std::exchange(state.is_round_over, false)) {
            state.reference_rate = state.rate;
            state.stage = scales ? 0 : state.stage + 1;
        }
    }

    Settings settings_;
    Setup setup_;
    double increase_;
    double min_rate_;
};

}  // namespace spindrift::rnic::congestion
