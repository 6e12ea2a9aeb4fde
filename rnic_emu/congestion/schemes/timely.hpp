// TIMELY (Mittal et al., SIGCOMM 2015), algorithm 1. Once in a round trip, the rate follows the RTT's
// gradient.
#pragma once

#include <utility>

#include "common/config/section.hpp"
#include "rnic_emu/congestion/scheme.hpp"

namespace spindrift::rnic::congestion {

class Timely {
public:
    static constexpr std::string_view name = "timely";
    static constexpr Needs needs{.prompt_feedback = true};

    struct Settings {
        static constexpr std::string_view help = "TIMELY.";

        double alpha = 0.875;
        double beta = 0.8;
        std::optional<Duration> min_rtt;
        std::optional<Duration> t_low;
        std::optional<Duration> t_high;
        std::optional<Rate> additive_increase;
        std::optional<Rate> min_rate;

        friend void describe(config::Section& section, Settings& settings) {
            const auto time = [](std::string_view unset) {
                return config::Rules<Duration>{.min = nanoseconds(1), .max = seconds(60), .unset = unset};
            };
            section.key("alpha", settings.alpha, "The weight of the newest difference between two RTTs.",
                        {.min = 0, .max = 1});
            section.key("beta", settings.beta, "The factor of a decrease.", {.min = 0, .max = 1});
            section.key("min_rtt", settings.min_rtt, "The gradient is that difference over this.",
                        time("20us, or `rnic.round_trip` if that is longer"));
            section.key("t_low", settings.t_low, "Below this RTT the rate always rises.",
                        time("2.5 x `min_rtt`"));
            section.key("t_high", settings.t_high, "Above this RTT it always falls.", time("25 x `min_rtt`"));
            section.key("additive_increase", settings.additive_increase,
                        "Its step. After five in a row, each is five times as large.",
                        {.min = Rate{1}, .unset = "0.1% of the line rate"});
            section.key("min_rate", settings.min_rate, "No cut goes below it.",
                        {.min = Rate{1000}, .unset = "1% of the line rate"});
        }

        /// With the paper's times, stretched to a longer fabric.
        Settings for_fabric(Duration round_trip) const {
            Settings all = *this;
            all.min_rtt = min_rtt.value_or(std::max(microseconds(20), round_trip));
            all.t_low = t_low.value_or(std::min(*all.min_rtt * 5 / 2, seconds(60)));
            all.t_high = t_high.value_or(std::min(*all.min_rtt * 25, seconds(60)));
            return all;
        }
    };

    struct State {
        double rate = 0;            ///< In bits a second.
        double rtt_difference = 0;  ///< In seconds.
        std::optional<Duration> previous_rtt;
        std::uint32_t increases = 0;  ///< In a row.
        TrimBrake brake;
    };

    static void fit(Settings& settings, scheme::Scenario& scenario) {
        settings = settings.for_fabric(scenario.facts().round_trip);
    }

    Timely(const Settings& settings, const Setup& setup)
        : settings_(settings.for_fabric(setup.round_trip)),
          setup_(setup),
          increase_(setup.given_or_share(settings.additive_increase, 0.001)),
          min_rate_(setup.given_or_share(settings.min_rate, 0.01)) {}

    State start() const { return {setup_.bits_per_second()}; }

    void on_acked(State& state, const Acked& acked) const {
        if (!acked.ends_round) {
            return;
        }
        const Duration rtt = *acked.rtt;
        const std::optional<Duration> previous = std::exchange(state.previous_rtt, rtt);
        if (!previous) {
            return;
        }
        state.rtt_difference += settings_.alpha * ((rtt - *previous).seconds() - state.rtt_difference);
        const double gradient = state.rtt_difference / settings_.min_rtt->seconds();
        if (rtt < *settings_.t_low || (rtt <= *settings_.t_high && gradient <= 0)) {
            state.rate += increase_ * (state.increases++ < hyperactive_after ? 1 : hyperactive_after);
        } else {
            const double excess =
                rtt > *settings_.t_high ? 1 - settings_.t_high->seconds() / rtt.seconds() : gradient;
            state.rate *= 1 - settings_.beta * excess;
            state.increases = 0;
        }
        state.rate = std::clamp(state.rate, min_rate_, setup_.bits_per_second());
    }

    void on_lost(State& state, const Lost& lost) const {
        state.rate = std::max(state.rate * state.brake.factor(lost), min_rate_);
    }

    std::optional<Pace> rate(const State& state, Time /*now*/) const { return setup_.pace_for(state.rate); }

private:
    /// The paper's N.
    static constexpr std::uint32_t hyperactive_after = 5;

    Settings settings_;
    Setup setup_;
    double increase_;
    double min_rate_;
};

}  // namespace spindrift::rnic::congestion
