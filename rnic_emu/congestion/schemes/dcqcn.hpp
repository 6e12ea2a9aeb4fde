// DCQCN (Zhu et al., SIGCOMM 2015), with the timer-driven increase of ConnectX NICs.
#pragma once

#include "rnic_emu/congestion/scheme.hpp"

namespace spindrift::rnic::congestion {

class Dcqcn {
public:
    enum class Preset : std::uint8_t { mellanox, hpcc, conweave };

    static constexpr std::string_view name = "dcqcn";

    struct Settings {
        static constexpr std::string_view help = "DCQCN's values in the RNIC. Marking is set in the switch.";

        Preset preset = Preset::mellanox;
        Duration alpha_period = microseconds(1);
        Duration decrease_interval = microseconds(4);
        Duration increase_timer = microseconds(300);
        std::optional<Duration> cnp_interval;
        std::uint32_t fast_recovery_rounds = 1;
        // What the presets differ in.
        std::optional<double> g;
        std::optional<Rate> additive_increase;
        std::optional<Rate> hyper_increase;
        std::optional<Rate> min_rate;
    };

    struct State {
        double rate = 0;  ///< 0 before the first CNP.
        double target = 0;
        double alpha = 1;
        Time alpha_updated_at;
        Time may_cut_at;
        Time increase_at = Time::never();
        std::uint32_t increases = 0;  ///< Since the last cut.
        bool has_cnp_for_alpha = false;
        bool has_cnp_for_cut = false;
    };

    static void fit(Settings& settings, scheme::Scenario& scenario);

    Dcqcn(const Settings& settings, const Setup& setup);

    Duration cnp_interval() const { return settings_.cnp_interval.value_or(microseconds(4)); }
    void on_cnp(State& state, Time now) const;
    void on_lost(State& state, const Lost& lost) const;
    std::optional<Pace> rate(State& state, Time now) const;

private:
    static Time next_change(const State& state);
    bool has_recovered(const State& state) const;
    void catch_up(State& state, Time now) const;
    void update_alpha(State& state, Time now) const;
    void cut(State& state, Time now) const;
    void increase(State& state) const;

    Settings settings_;
    double line_rate_;
    double g_;
    double additive_increase_;
    double hyper_increase_;
    double min_rate_;
};

constexpr std::array<std::string_view, 3> enum_names(Dcqcn::Preset /*unused*/) {
    return {"mellanox", "hpcc", "conweave"};
}

void describe(config::Section& section, Dcqcn::Settings& settings);

}  // namespace spindrift::rnic::congestion
