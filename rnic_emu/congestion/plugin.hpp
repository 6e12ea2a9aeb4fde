// All that a congestion control includes. It finds a scheme's optional members by their names.
#pragma once

#include "common/core/hot_lines.hpp"
#include "common/scheme/plugin.hpp"
#include "rnic_emu/congestion/scheme.hpp"

namespace spindrift::rnic::congestion {

/// Whether the class has a member of this name at all, be it private, overloaded or a template: beside a
/// second base that has one, the name is then ambiguous.
#define SPINDRIFT_HAS(name) (!requires { &Beside<T>::name; })

struct HookNames {
    int start, on_sent, on_acked, on_lost, on_cnp, rate, window, cnp_interval;
};

template <typename T>
struct Beside : T, HookNames {};

template <Scheme T>
class Adapter final : public AnyControl {
public:
    static constexpr bool hears_sent = SPINDRIFT_HAS(on_sent);
    static constexpr bool hears_acked = SPINDRIFT_HAS(on_acked);
    static constexpr bool hears_cnp = SPINDRIFT_HAS(on_cnp);
    static constexpr bool has_rate = SPINDRIFT_HAS(rate);
    static constexpr bool has_window = SPINDRIFT_HAS(window);

    // One that takes a temporary `State` would lose what it writes there.
    using State = typename T::State;
    static_assert(std::is_empty_v<State> || !(
                                                requires(T own) { own.on_sent(State{}, Sent{}); } ||
                                                requires(T own) { own.on_acked(State{}, Acked{}); } ||
                                                requires(T own) { own.on_lost(State{}, Lost{}); } ||
                                                requires(T own) { own.on_cnp(State{}, Time{}); }),
                  "an event's first parameter must be State&");

    Adapter(const scheme::Settings& settings, const Setup& setup)
        : scheme_(scheme::construct<T>(settings, setup)) {}

    void start(std::uint32_t slot) override {
        states_.resize(std::max<std::size_t>(states_.size(), slot + 1));
        if constexpr (SPINDRIFT_HAS(start)) {
            states_[slot] = scheme_.start();
        } else {
            states_[slot] = {};
        }
    }

    void on_sent(std::uint32_t slot, const Sent& sent) override {
        if constexpr (hears_sent) {
            scheme_.on_sent(states_[slot], sent);
        }
    }

    void on_acked(std::uint32_t slot, const Acked& acked) override {
        if constexpr (hears_acked) {
            scheme_.on_acked(states_[slot], acked);
        }
    }

    void on_lost(std::uint32_t slot, const Lost& lost) override {
        if constexpr (SPINDRIFT_HAS(on_lost)) {
            scheme_.on_lost(states_[slot], lost);
        }
    }

    bool on_cnp(std::uint32_t slot, Time now) override {
        if constexpr (hears_cnp) {
            scheme_.on_cnp(states_[slot], now);
        }
        return hears_cnp;
    }

    std::optional<Pace> rate(std::uint32_t slot, Time now) override {
        if constexpr (has_rate) {
            return scheme_.rate(states_[slot], now);
        } else {
            return std::nullopt;
        }
    }

    std::optional<double> window(std::uint32_t slot) override {
        if constexpr (has_window) {
            return scheme_.window(states_[slot]);
        } else {
            return std::nullopt;
        }
    }

    std::optional<Duration> cnp_interval() override {
        if constexpr (SPINDRIFT_HAS(cnp_interval)) {
            return scheme_.cnp_interval();
        } else {
            static_assert(!hears_cnp, "a scheme with on_cnp needs cnp_interval(), or no receiver sends CNPs");
            return std::nullopt;
        }
    }

    Counts counts() const override { return scheme::counts_in(scheme_); }

    void list_hot(HotLines& hot) const override {
        hot.add(*this);
        hot.add_elements(states_);
    }

private:
    T scheme_;
    std::vector<State> states_;
};

template <Scheme T>
Kind kind_of() {
    Kind kind{scheme::entry_of<T>()};
    kind.follows_packets = Adapter<T>::hears_sent || Adapter<T>::hears_acked || Adapter<T>::has_window;
    if constexpr (requires { T::needs; }) {
        kind.needs = T::needs;
    }
    kind.make = [](const scheme::Settings& settings, const Setup& setup) -> std::unique_ptr<AnyControl> {
        return std::make_unique<Adapter<T>>(settings, setup);
    };
    return kind;
}

}  // namespace spindrift::rnic::congestion

namespace spindrift::scheme {

template <rnic::congestion::Scheme T>
void enlist() {
    using Adapter = rnic::congestion::Adapter<T>;
    static_assert(Adapter::has_window || Adapter::has_rate, "a congestion control needs rate() or window()");
    rnic::congestion::kinds().add(rnic::congestion::kind_of<T>());
}

}  // namespace spindrift::scheme
