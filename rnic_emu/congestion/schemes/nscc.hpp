// NSCC, the sender's congestion control of Ultra Ethernet, as its consortium's simulator uet-htsim has it.
// ECN marks and queueing delay together choose one of four actions on a window. Sizes are payload bytes.
#pragma once

#include "common/config/section.hpp"
#include "rnic_emu/congestion/scheme.hpp"

namespace spindrift::rnic::congestion {

class Nscc {
public:
    static constexpr std::string_view name = "nscc";
    static constexpr Needs needs{.prompt_feedback = true};

    struct Settings {
        static constexpr std::string_view help = "Ultra Ethernet's NSCC. Its gains follow from the BDP.";

        std::optional<Duration> target_delay;
        double max_window = 1.5;

        friend void describe(config::Section& section, Settings& settings) {
            section.key("target_delay", settings.target_delay, "The queueing delay that it aims at.",
                        {.min = nanoseconds(1),
                         .max = seconds(60),
                         .unset = "`rnic.round_trip`, or three quarters of it where switches trim"});
            section.key("max_window", settings.max_window, "The first and largest window, in BDPs.",
                        {.min = 0.01, .max = 1000});
        }
    };

    struct State {
        double cwnd = 0;
        Duration base_rtt;
        double average_delay = 0;  ///< In seconds.
        Time decreased_at;

        // Increases are gathered, and applied together.
        double gathered = 0;
        std::uint64_t gathered_for = 0;
        Time grown_at;

        /// The bytes in a row that met no queue.
        std::uint64_t unhindered = 0;
        bool is_increasing_fast = false;

        // Quick adapt.
        bool was_trimmed = false;
        std::optional<Time> period_ends;
        std::uint64_t delivered = 0;
        std::uint64_t to_ignore = 0;
    };

    static void fit(Settings& /*settings*/, scheme::Scenario& scenario) {
        const scheme::Scenario::Facts facts = scenario.facts();
        if (!facts.has_ecn) {
            scenario.refuse("cuts its window only at ECN marks; set switch.ecn.enabled = true");
        }
        const std::uint64_t bdp = facts.queue_of_one_bdp().count;
        scenario.mark(Bytes{bdp / 5}, Bytes{bdp * 4 / 5}, 1);
    }

    Nscc(const Settings& settings, const Setup& setup)
        : round_trip_(setup.round_trip),
          target_(settings.target_delay.value_or(setup.is_trimmed ? round_trip_ * 3 / 4 : round_trip_)),
          mtu_(setup.path_mtu),
          window_per_second_(settings.max_window * setup.bits_per_second() / 8 * mtu_ / (mtu_ + overhead)),
          scale_(setup.bdp() / reference_bdp) {}

    State start() const {
        State state{.base_rtt = round_trip_};
        state.cwnd = max_cwnd(state);
        return state;
    }

    void on_acked(State& state, const Acked& acked) const {
        double delay = state.average_delay;
        if (acked.rtt) {
            state.base_rtt = std::min(state.base_rtt, *acked.rtt);
            delay = (*acked.rtt - state.base_rtt).seconds();
            // Delay without a mark is one slow path among good ones.
            const bool is_stray = !acked.is_marked && delay > target_.seconds();
            average_in(state, is_stray ? state.base_rtt.seconds() / 4 : delay);
        }
        state.delivered += acked.bytes;
        state.gathered_for += acked.bytes;
        const bool is_overdue = delay > 4 * target_.seconds();
        if (quick_adapt(state, acked.now,
                        {acked.bytes, acked.bytes_in_flight, acked.is_marked, is_overdue})) {
            return;
        }
        const auto bytes = static_cast<double>(acked.bytes);
        if (!acked.is_marked && delay >= target_.seconds()) {
            state.gathered += fair_gain * mtu_ * scale_ * bytes;
        } else if (!acked.is_marked && !increase_fast(state, acked.bytes, delay)) {
            state.gathered +=
                proportional_gain * mtu_ * scale_ * bytes * (target_.seconds() - delay) / reference_rtt;
        } else if (acked.is_marked && delay >= target_.seconds()) {
            decrease(state, acked.now);
        }
        apply_increases(state, acked.now);
    }

    void on_lost(State& state, const Lost& lost) const {
        if (lost.cause == Lost::Cause::trim) {
            state.base_rtt = std::min(state.base_rtt, lost.rtt.value_or(state.base_rtt));
            average_in(state, round_trip_.seconds());  // A queue trims when it holds that much.
            state.was_trimmed = true;
            if (quick_adapt(state, lost.now, {lost.bytes, lost.bytes_in_flight, true, true})) {
                return;
            }
        }
        set_cwnd(state, state.cwnd - (lost.bytes > 0 ? lost.bytes : mtu_));
    }

    /// The whole of the next packet has to fit.
    double window(const State& state) const { return state.cwnd - mtu_ + 1; }

private:
    // The gains are for 100 Gb/s and 12 us, and scale with the BDP.
    static constexpr double reference_rtt = 12e-6;
    static constexpr double reference_bdp = 150'000;
    static constexpr double proportional_gain = 4;
    static constexpr double fair_gain = 5;
    static constexpr double fast_gain = 0.25;
    static constexpr double eta = 0.15;
    static constexpr double gamma = 0.8;
    static constexpr double delay_weight = 0.0125;
    /// What a packet takes of the link beside its payload.
    static constexpr double overhead = 82;

    struct Signal {
        std::uint64_t bytes;
        std::uint64_t bytes_in_flight;
        bool is_congested;
        bool is_severe;
    };

    double max_cwnd(const State& state) const {
        return std::max(window_per_second_ * state.base_rtt.seconds(), mtu_);
    }
    void set_cwnd(State& state, double cwnd) const { state.cwnd = std::clamp(cwnd, mtu_, max_cwnd(state)); }
    static void average_in(State& state, double delay) {
        state.average_delay += delay_weight * (delay - state.average_delay);
    }

    /// When little gets through, the window becomes just that, and the news of what was in flight is old.
    /// True if the signal is to have no other effect.
    bool quick_adapt(State& state, Time now, const Signal& signal) const {
        state.to_ignore -= std::min(state.to_ignore, signal.bytes);
        bool is_handled = state.to_ignore > 0 && signal.is_congested;
        if (!is_handled && (!state.period_ends || now > *state.period_ends)) {
            const auto delivered = static_cast<double>(state.delivered);
            is_handled = state.period_ends && (state.was_trimmed || signal.is_severe) &&
                         delivered < max_cwnd(state) / 8;
            if (is_handled) {
                set_cwnd(state, delivered);
                state.to_ignore = signal.bytes_in_flight;
                state.was_trimmed = false;
            }
            state.delivered = 0;
            state.period_ends = now + state.base_rtt + target_;
        }
        if (is_handled) {
            state.gathered = 0;
            state.gathered_for = 0;
        }
        return is_handled;
    }

    /// Once a whole window has met no queue.
    bool increase_fast(State& state, std::uint64_t bytes, double delay) const {
        const bool is_unhindered = delay < 1e-6;
        state.unhindered = is_unhindered ? state.unhindered + bytes : 0;
        state.is_increasing_fast =
            is_unhindered && (state.is_increasing_fast || static_cast<double>(state.unhindered) > state.cwnd);
        state.cwnd += state.is_increasing_fast ? fast_gain * scale_ * static_cast<double>(bytes) : 0;
        return state.is_increasing_fast;
    }

    void decrease(State& state, Time now) const {
        state.unhindered = 0;
        state.is_increasing_fast = false;
        const double excess = state.average_delay - target_.seconds();
        if (excess > 0 && now - state.decreased_at > state.base_rtt) {
            state.cwnd *= std::max(1 - gamma * excess / state.average_delay, 0.5);
            state.decreased_at = now;
        }
    }

    void apply_increases(State& state, Time now) const {
        set_cwnd(state, state.cwnd);
        const bool is_period_over = now - state.grown_at > round_trip_;
        if (is_period_over || static_cast<double>(state.gathered_for) > 8 * mtu_) {
            set_cwnd(state,
                     state.cwnd + state.gathered / state.cwnd + (is_period_over ? eta * mtu_ * scale_ : 0));
            state.grown_at = is_period_over ? now : state.grown_at;
            state.gathered = 0;
            state.gathered_for = 0;
        }
    }

    Duration round_trip_;
    Duration target_;
    double mtu_;
    /// The largest window, for each second of the base RTT.
    double window_per_second_;
    double scale_;
};

}  // namespace spindrift::rnic::congestion
