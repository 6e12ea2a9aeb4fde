// Swift (Kumar et al., SIGCOMM 2020), algorithm 1: additive increase and multiplicative decrease around a
// target delay. It has the paper's fabric window only, since a receiver here adds no delay of its own to tell
// apart.
#pragma once

#include <cmath>

#include "common/config/section.hpp"
#include "rnic_emu/congestion/scheme.hpp"

namespace spindrift::rnic::congestion {

class Swift {
public:
    static constexpr std::string_view name = "swift";
    static constexpr Needs needs{.prompt_feedback = true};

    struct Settings {
        static constexpr std::string_view help =
            "Swift. Its paper gives no values, so the defaults are our own, in the proportions that htsim "
            "has.";

        double additive_increase = 1;
        double beta = 0.8;
        double max_decrease = 0.5;
        std::optional<Duration> base_target;
        std::optional<Duration> per_hop;
        std::optional<Duration> flow_scaling_range;

        friend void describe(config::Section& section, Settings& settings) {
            const auto time = [](std::string_view unset) {
                return config::Rules<Duration>{.min = Duration{}, .max = seconds(60), .unset = unset};
            };
            section.key("additive_increase", settings.additive_increase,
                        "The packets that the window grows by in a round trip.", {.min = 0.001, .max = 1000});
            section.key("beta", settings.beta, "The factor of a decrease.", {.min = 0, .max = 1});
            section.key("max_decrease", settings.max_decrease, "The most of the window that one cut takes.",
                        {.min = 0, .max = 1});
            section.key("base_target", settings.base_target, "The least RTT that it aims at.",
                        time("1.5 x `rnic.round_trip`, or 1.125 x where switches trim"));
            section.key("per_hop", settings.per_hop, "What each router adds to that target.",
                        time("`base_target` / 6.55, or 0 where switches trim"));
            section.key("flow_scaling_range", settings.flow_scaling_range,
                        "What a small window adds to it at most, since many flows need a longer queue.",
                        time("5 x `base_target`, or half of it where switches trim"));
        }

        /// A queue that trims holds one round trip, and the whole target has to fit below that.
        Settings for_fabric(Duration round_trip, bool is_trimmed) const {
            Settings all = *this;
            const Duration base = base_target.value_or(round_trip * (is_trimmed ? 9 : 12) / 8);
            all.base_target = base;
            all.per_hop = per_hop.value_or(is_trimmed ? Duration{} : base * 100 / 655);
            all.flow_scaling_range =
                flow_scaling_range.value_or(is_trimmed ? base / 2 : std::min(base * 5, seconds(60)));
            return all;
        }
    };

    struct State {
        double cwnd = 0;  ///< In packets.
        Duration rtt;
        std::optional<Time> decreased_at;
        std::uint32_t timeouts = 0;  ///< In a row.
    };

    static void fit(Settings& settings, scheme::Scenario& scenario) {
        settings = settings.for_fabric(scenario.facts().round_trip, scenario.facts().is_trimmed);
    }

    Swift(const Settings& settings, const Setup& setup)
        : settings_(settings.for_fabric(setup.round_trip, setup.is_trimmed)),
          setup_(setup),
          bdp_(std::max(setup.bdp() / setup.path_mtu, 1.0)) {}

    State start() const { return {bdp_, setup_.round_trip}; }

    void on_acked(State& state, const Acked& acked) const {
        state.timeouts = 0;
        if (!acked.rtt) {
            return;
        }
        state.rtt = *acked.rtt;
        const double delay = state.rtt.seconds();
        const double target = target_delay(state.cwnd, acked.hops);
        if (delay < target) {
            const double packets = static_cast<double>(acked.bytes) / setup_.path_mtu;
            state.cwnd =
                std::min(state.cwnd + settings_.additive_increase * packets / std::max(state.cwnd, 1.0),
                         max_bdps * bdp_);
        } else if (delay > 0) {
            decrease(state, acked.now,
                     std::min(settings_.beta * (delay - target) / delay, settings_.max_decrease));
        }
    }

    void on_lost(State& state, const Lost& lost) const {
        const bool is_timeout = lost.cause == Lost::Cause::timeout && !lost.is_early;
        state.timeouts = is_timeout ? state.timeouts : 0;
        if (decrease(state, lost.now, settings_.max_decrease) && is_timeout &&
            ++state.timeouts >= reset_threshold) {
            state.cwnd = min_cwnd;
        }
    }

    double window(const State& state) const { return state.cwnd * setup_.path_mtu; }

    /// Below one packet, it leaves a gap of rtt / cwnd.
    std::optional<Pace> rate(const State& state, Time /*now*/) const {
        if (state.cwnd >= 1 || state.rtt == Duration{}) {
            return std::nullopt;
        }
        return Pace{state.cwnd * setup_.path_mtu * 8 / state.rtt.seconds()};
    }

private:
    static constexpr double min_cwnd = 0.001;
    static constexpr double max_bdps = 4;
    static constexpr std::uint32_t reset_threshold = 5;
    // The windows between which flow scaling acts.
    static constexpr double fs_min_cwnd = 0.1;
    static constexpr double fs_max_cwnd = 100;

    /// In seconds.
    double target_delay(double cwnd, std::uint32_t hops) const {
        const double scaling = (1 / std::sqrt(cwnd) - 1 / std::sqrt(fs_max_cwnd)) /
                               (1 / std::sqrt(fs_min_cwnd) - 1 / std::sqrt(fs_max_cwnd));
        return (*settings_.base_target + *settings_.per_hop * hops).seconds() +
               std::clamp(scaling, 0.0, 1.0) * settings_.flow_scaling_range->seconds();
    }

    /// At most once in an RTT. Says whether it did.
    static bool decrease(State& state, Time now, double share) {
        if (state.decreased_at && now - *state.decreased_at < state.rtt) {
            return false;
        }
        state.cwnd = std::max(state.cwnd * (1 - share), min_cwnd);
        state.decreased_at = now;
        return true;
    }

    Settings settings_;
    Setup setup_;
    /// In packets.
    double bdp_;
};

}  // namespace spindrift::rnic::congestion
