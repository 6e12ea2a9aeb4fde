// All that a load balancer includes. It finds a scheme's optional members by their names.
#pragma once

#include "common/scheme/plugin.hpp"
#include "switch/balance/ecmp.hpp"
#include "switch/balance/spraying.hpp"

namespace spindrift::switching {

template <Scheme T>
class Adapter final : public AnyScheme {
public:
    static constexpr bool screens = requires { &T::screen; };
    static constexpr bool watches_last_hop = requires { &T::land; };
    static constexpr bool has_timers = requires { &T::advance; };

    explicit Adapter(const SchemeSetup& setup)
        : scheme_(scheme::construct<T>(setup.settings.schemes, setup)), egress_(setup.egress) {}

    void choose(Time now, PortId ingress, std::span<Transit> transits) override {
        scheme_.choose(now, ingress, transits);
    }

    std::span<Transit> screen(Time now, PortId ingress, std::span<Transit> transits) override {
        if constexpr (screens) {
            transits = scheme_.screen(now, ingress, transits);
        }
        return transits;
    }

    void land(Time now, std::span<Transit> transits) override {
        if constexpr (watches_last_hop) {
            scheme_.land(now, transits);
        } else {
            std::ranges::for_each(transits, [&](const Transit& transit) { egress_.land(transit.packet); });
        }
    }

    void on_control(Time now, PortId ingress, const Control& control) override {
        if constexpr (requires { &T::on_control; }) {
            scheme_.on_control(now, ingress, control);
        }
    }

    void advance(Time now) override {
        if constexpr (has_timers) {
            scheme_.advance(now);
        }
    }

    Time next_deadline() const override {
        if constexpr (has_timers) {
            return scheme_.next_deadline();
        } else {
            return Time::never();
        }
    }

    Counts counts() const override { return scheme::counts_in(scheme_); }

    void list_hot(HotLines& hot) const override {
        hot.add(*this);
        if constexpr (requires { &T::list_hot; }) {
            scheme_.list_hot(hot);
        }
    }

private:
    T scheme_;
    Egress& egress_;
};

template <Scheme T>
BalancerKind kind_of() {
    BalancerKind kind{scheme::entry_of<T>()};
    kind.sprays = requires { requires T::sprays; };
    kind.moves_flows = requires { requires T::moves_flows; };
    kind.screens = Adapter<T>::screens;
    kind.watches_last_hop = Adapter<T>::watches_last_hop;
    kind.lands_only_tagged = requires { requires T::lands_only_tagged; };
    kind.has_timers = Adapter<T>::has_timers;
    kind.make = [](const SchemeSetup& setup) -> std::unique_ptr<AnyScheme> {
        return std::make_unique<Adapter<T>>(setup);
    };
    if constexpr (requires { T::tag_kind; }) {
        static_assert(T::tag_kind > wire::PathTag::Kind::control);
        kind.tags = true;
        kind.wire_codes.push_back("path tag " + std::to_string(static_cast<int>(T::tag_kind)));
    }
    if constexpr (requires { T::control_kinds; }) {
        for (const ControlBody::Kind control : T::control_kinds) {
            kind.wire_codes.push_back("control frame " + std::to_string(static_cast<int>(control)));
        }
    }
    return kind;
}

}  // namespace spindrift::switching

namespace spindrift::scheme {

template <switching::Scheme T>
void enlist() {
    switching::balancers().add(switching::kind_of<T>());
}

}  // namespace spindrift::scheme
