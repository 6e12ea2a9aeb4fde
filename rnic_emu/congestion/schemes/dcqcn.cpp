#include "rnic_emu/congestion/schemes/dcqcn.hpp"

#include <algorithm>

#include "common/config/section.hpp"

namespace spindrift::rnic::congestion {
namespace {

struct PresetValues {
    double g;
    Rate additive_increase;
    Rate hyper_increase;
    Rate min_rate;
    /// Its rates are those for 100 Gb/s. A ConnectX has the same at any speed.
    bool follows_line_rate;
};

constexpr std::array<PresetValues, 3> presets{{
    {5.0 / 1024, mbps(5), mbps(50), mbps(1), false},
    {1.0 / 256, mbps(20), mbps(200), mbps(1000), true},
    {1.0 / 256, mbps(40), mbps(100), mbps(100), true},
}};

/// By multiplication alone, because `std::pow` may round differently from one library to the next.
double power(double base, std::uint64_t exponent) {
    double result = 1;
    for (; exponent > 0 && result > 0; exponent /= 2, base *= base) {
        result *= exponent % 2 == 1 ? base : 1;
    }
    return result;
}

}  // namespace

void Dcqcn::fit(Settings& settings, scheme::Scenario& scenario) {
    if (scenario.facts().reports_every_mark && !settings.cnp_interval) {
        settings.cnp_interval = Duration{};
    }
    if (!scenario.facts().has_ecn) {
        scenario.no_effect("while switch.ecn.enabled = false");
    }
}

Dcqcn::Dcqcn(const Settings& settings, const Setup& setup)
    : settings_(settings), line_rate_(static_cast<double>(setup.line_rate.bits_per_second)) {
    const PresetValues& preset = presets.at(static_cast<std::size_t>(settings.preset));
    const double scale = preset.follows_line_rate ? setup.line_rate.gbps() / 100 : 1;
    const auto choose = [&](std::optional<Rate> given, Rate usual) {
        return static_cast<double>(given.value_or(usual).bits_per_second) * (given ? 1 : scale);
    };
    g_ = settings.g.value_or(preset.g);
    additive_increase_ = choose(settings.additive_increase, preset.additive_increase);
    hyper_increase_ = choose(settings.hyper_increase, preset.hyper_increase);
    min_rate_ = std::min(choose(settings.min_rate, preset.min_rate), line_rate_);
}

void Dcqcn::on_cnp(State& state, Time now) const {
    catch_up(state, now);
    if (state.rate == 0 || has_recovered(state)) {
        state = {.rate = line_rate_, .target = line_rate_, .alpha_updated_at = now};
    }
    update_alpha(state, now);
    state.has_cnp_for_alpha = state.has_cnp_for_cut = true;
    if (now >= state.may_cut_at) {
        cut(state, now);
    }
}

void Dcqcn::on_lost(State& state, const Lost& lost) const {
    if (lost.counts_as_cnp) {
        on_cnp(state, lost.now);
    }
}

std::optional<Pace> Dcqcn::rate(State& state, Time now) const {
    catch_up(state, now);
    return state.rate == 0 || has_recovered(state) ? std::nullopt
                                                   : std::optional{Pace{state.rate, next_change(state)}};
}

Time Dcqcn::next_change(const State& state) {
    return std::min(state.increase_at, state.has_cnp_for_cut ? state.may_cut_at : Time::never());
}

/// Each increase only halves the distance to the target, so the line rate itself would never be reached.
bool Dcqcn::has_recovered(const State& state) const {
    return state.rate >= line_rate_ * 0.999 && state.increases > 0 && !state.has_cnp_for_cut;
}

void Dcqcn::catch_up(State& state, Time now) const {
    for (Time next = next_change(state); next <= now && !has_recovered(state); next = next_change(state)) {
        if (next == state.increase_at) {
            increase(state);
        } else {
            cut(state, next);
        }
    }
}

void Dcqcn::update_alpha(State& state, Time now) const {
    const std::int64_t periods = (now - state.alpha_updated_at) / settings_.alpha_period;
    if (periods > 0) {
        state.alpha =
            ((1 - g_) * state.alpha + (state.has_cnp_for_alpha ? g_ : 0)) * power(1 - g_, periods - 1);
        state.has_cnp_for_alpha = false;
        state.alpha_updated_at += settings_.alpha_period * periods;
    }
}

void Dcqcn::cut(State& state, Time now) const {
    update_alpha(state, now);
    // Cuts in a row keep their target: they answer one congestion event.
    if (state.increases > 0) {
        state.target = state.rate;
    }
    state.rate = std::max(min_rate_, state.rate * (1 - state.alpha / 2));
    state.increases = 0;
    state.has_cnp_for_cut = false;
    state.may_cut_at = now + settings_.decrease_interval;
    state.increase_at = now + settings_.increase_timer;
}

void Dcqcn::increase(State& state) const {
    if (state.increases >= settings_.fast_recovery_rounds) {
        const bool is_hyper = state.increases > settings_.fast_recovery_rounds;
        state.target = std::min(line_rate_, state.target + (is_hyper ? hyper_increase_ : additive_increase_));
    }
    state.rate = (state.rate + state.target) / 2;
    ++state.increases;
    state.increase_at += settings_.increase_timer;
}

void describe(config::Section& section, Dcqcn::Settings& settings) {
    const config::Rules<Duration> period{.min = nanoseconds(100), .max = seconds(1)};
    const config::Rules<Rate> rate{.min = Rate{100'000}, .unset = "the preset's"};
    section.key("preset", settings.preset, "Whose values the last four keys default to.");
    section.key("alpha_period", settings.alpha_period,
                "How often alpha, the estimate of congestion, is updated.", period);
    section.key("decrease_interval", settings.decrease_interval,
                "The least time between two cuts of the rate.", period);
    section.key("increase_timer", settings.increase_timer,
                "The time without a cut after which the rate rises.", period);
    section.key("cnp_interval", settings.cnp_interval, "The least time between two CNPs of one QP.",
                {.min = Duration{}, .max = seconds(1), .unset = "4us; none in a scenario that has `like`"});
    section.key(
        "fast_recovery_rounds", settings.fast_recovery_rounds,
        "The increases that only approach the rate from before the cut. One additive increase follows them, "
        "and then hyper increases.",
        {.min = 0, .max = 1000});
    section.key("g", settings.g, "The weight of each update of alpha.",
                {.min = 0, .max = 1, .unset = "the preset's"});
    section.key("additive_increase", settings.additive_increase, "The additive step of the target rate.",
                rate);
    section.key("hyper_increase", settings.hyper_increase, "Its later steps.", rate);
    section.key("min_rate", settings.min_rate, "No cut goes below it.", rate);
}

}  // namespace spindrift::rnic::congestion
