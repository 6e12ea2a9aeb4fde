// DCTCP (Alizadeh et al., SIGCOMM 2010), as HPCC's authors put it on RDMA: without slow start, and paced. The
// window falls in proportion to the share of packets that were marked. It is kept as the rate that it allows.
#pragma once

#include "common/config/section.hpp"
#include "rnic_emu/congestion/scheme.hpp"

namespace spindrift::rnic::congestion {

class Dctcp {
public:
    static constexpr std::string_view name = "dctcp";

    struct Settings {
        static constexpr std::string_view help = "DCTCP. Its K is the switch's `kmin` and `kmax`.";

        double g = 1.0 / 16;
        std::optional<Rate> additive_increase;
        std::optional<Rate> min_rate;

        friend void describe(config::Section& section, Settings& settings) {
            section.key("g", settings.g, "The weight of each round's share of marked packets.",
                        {.min = 0, .max = 1});
            section.key("additive_increase", settings.additive_increase, "What a round without a cut adds.",
                        {.min = Rate{1}, .unset = "one packet for each `rnic.round_trip`"});
            section.key("min_rate", settings.min_rate, "No cut goes below it.",
                        {.min = Rate{1000}, .unset = "1% of the line rate"});
        }
    };

    struct State {
        double rate = 0;  ///< In bits a second.
        double alpha = 1;
        bool has_begun = false;
        // In this round:
        std::uint32_t receipts = 0;
        std::uint32_t marks = 0;
        /// Until a packet that was sent since is confirmed, there is no other cut.
        std::optional<Time> cut_at;
    };

    /// 30 KB for each 10 Gb/s. On a longer fabric, K must stay above a seventh of the BDP.
    static void fit(Settings& /*settings*/, scheme::Scenario& scenario) {
        const scheme::Scenario::Facts facts = scenario.facts();
        if (!facts.has_ecn) {
            scenario.refuse("hears of congestion only by ECN marks; set switch.ecn.enabled = true");
        }
        Duration drain = std::max(microseconds(24), facts.round_trip / 4);
        // A queue that trims at one BDP would never get there.
        drain = facts.is_trimmed ? facts.round_trip / 3 : drain;
        const Bytes k = std::max(facts.host_rate.bytes_in(drain), Bytes{facts.path_mtu * 3ULL});
        scenario.mark(k, k, 1);
    }

    Dctcp(const Settings& settings, const Setup& setup)
        : g_(settings.g),
          setup_(setup),
          increase_(
              setup.given_or_share(settings.additive_increase, setup.path_mtu / std::max(setup.bdp(), 1.0))),
          min_rate_(setup.given_or_share(settings.min_rate, 0.01)) {}

    State start() const { return {setup_.bits_per_second()}; }

    void on_acked(State& state, const Acked& acked) const {
        ++state.receipts;
        state.marks += acked.is_marked ? 1 : 0;
        // The very first receipt ends a round too, but that has measured nothing.
        if (acked.ends_round && state.has_begun) {
            state.alpha += g_ * (static_cast<double>(state.marks) / state.receipts - state.alpha);
            state.receipts = state.marks = 0;
        }
        state.has_begun = true;
        if (state.cut_at && acked.rtt && *acked.rtt <= acked.now - *state.cut_at) {
            state.cut_at.reset();
        }
        if (acked.is_marked) {
            cut(state, acked.now, 1 - state.alpha / 2);
        } else if (acked.ends_round && !state.cut_at) {
            state.rate = std::min(state.rate + increase_, setup_.bits_per_second());
        }
    }

    /// As in TCP. If every packet is lost, only losses can show that the last cut was not enough.
    void on_lost(State& state, const Lost& lost) const {
        if (state.cut_at && lost.cause != Lost::Cause::nak &&
            lost.rtt.value_or(setup_.round_trip) <= lost.now - *state.cut_at) {
            state.cut_at.reset();
        }
        cut(state, lost.now, 0.5);
    }

    double window(const State& state) const { return setup_.window_for(state.rate); }
    std::optional<Pace> rate(const State& state, Time /*now*/) const { return setup_.pace_for(state.rate); }

private:
    void cut(State& state, Time now, double factor) const {
        if (!state.cut_at) {
            state.rate = std::max(state.rate * factor, min_rate_);
            state.cut_at = now;
        }
    }

    double g_;
    Setup setup_;
    double increase_;
    double min_rate_;
};

}  // namespace spindrift::rnic::congestion
