// Splits a burst by the scheme of each packet's traffic class, and calls each scheme once.
#pragma once

#include <variant>

#include "switch/balance/scheme.hpp"

namespace spindrift::switching {

template <Scheme... Schemes>
class BalancerOf {
public:
    static constexpr std::array<std::string_view, sizeof...(Schemes)> names{Schemes::name...};

    static constexpr bool sprays(std::string_view name) {
        return ((Schemes::name == name && Sprays<Schemes>) || ...);
    }

    static constexpr bool tags(std::string_view name) {
        return ((Schemes::name == name && Tags<Schemes>) || ...);
    }

    /// Calls `visit.operator()<Scheme>()` for each.
    static void for_each_kind(auto visit) { (visit.template operator()<Schemes>(), ...); }

    /// The settings name only schemes that exist.
    explicit BalancerOf(const SchemeSetup& setup) : egress_(setup.egress) {
        scheme_of_dscp_.fill(find_or_add(setup.settings.load_balancer, setup));
        for (const ClassBalancer& choice : setup.settings.class_balancers) {
            scheme_of_dscp_[choice.dscp] = find_or_add(choice.load_balancer, setup);
        }
    }

    /// Gives back the packets that go on. It may reorder those of different classes, but never those of one.
    std::span<Transit> choose(Time now, PortId ingress, std::span<Transit> transits) {
        if (has_screens_) {
            for_each([&]<typename S>(S& scheme) {
                if constexpr (Screens<S>) {
                    transits = scheme.screen(now, ingress, transits);
                }
            });
        }
        split(transits, [&](auto& scheme, std::span<Transit> part) { scheme.choose(now, ingress, part); });
        return transits;
    }

    void land(Time now, std::span<Transit> transits) {
        split(transits, [&]<typename S>(S& scheme, std::span<Transit> part) {
            if constexpr (WatchesLastHop<S>) {
                scheme.land(now, part);
            } else {
                std::ranges::for_each(part, [&](const Transit& transit) { egress_.land(transit.packet); });
            }
        });
    }

    void on_control(Time now, PortId ingress, const Control& control) {
        for_each([&]<typename S>(S& scheme) {
            if constexpr (TakesControl<S>) {
                scheme.on_control(now, ingress, control);
            }
        });
    }

    bool uses_tags() const { return uses_tags_; }

    void advance(Time now) {
        for_each([&]<typename S>(S& scheme) {
            if constexpr (HasTimers<S>) {
                scheme.advance(now);
            }
        });
    }

    Time next_deadline() const {
        Time deadline = Time::never();
        for (std::size_t index = 0; has_timers_ && index < in_use_.size(); ++index) {
            std::visit(
                [&]<typename S>(const S& scheme) {
                    if constexpr (HasTimers<S>) {
                        deadline = std::min(deadline, scheme.next_deadline());
                    }
                },
                *in_use_[index]);
        }
        return deadline;
    }

private:
    using AnyScheme = std::variant<Schemes...>;

    template <typename S>
    void add(const SchemeSetup& setup) {
        in_use_.push_back(std::make_unique<AnyScheme>(std::in_place_type<S>, setup));
        has_screens_ |= Screens<S>;
        uses_tags_ |= Tags<S>;
        has_timers_ |= HasTimers<S>;
        if (WatchesLastHop<S>) {
            egress_.watch_last_hop();
        }
    }

    std::uint8_t find_or_add(std::string_view name, const SchemeSetup& setup) {
        const auto found =
            std::ranges::find(in_use_, name, [](const auto& any) { return names[any->index()]; });
        const auto index = static_cast<std::uint8_t>(found - in_use_.begin());
        if (found == in_use_.end()) {
            ((Schemes::name == name ? add<Schemes>(setup) : void()), ...);
        }
        return index;
    }

    void for_each(auto action) {
        for (const auto& scheme : in_use_) {
            std::visit(action, *scheme);
        }
    }

    void split(std::span<Transit> transits, auto action) {
        for (std::size_t index = 0; !transits.empty(); ++index) {
            const bool is_last = index + 1 == in_use_.size();
            const std::span<Transit> part = is_last ? transits : gather(index, transits);
            if (!part.empty()) {
                std::visit([&](auto& scheme) { action(scheme, part); }, *in_use_[index]);
            }
            transits = transits.subspan(part.size());
        }
    }

    /// Moves one scheme's packets to the front. `std::stable_partition` would allocate.
    std::span<Transit> gather(std::size_t index, std::span<Transit> transits) const {
        std::array<Transit, max_burst> others;
        std::size_t own_count = 0;
        std::size_t other_count = 0;
        for (const Transit& transit : transits) {
            const bool is_own = scheme_of_dscp_[transit.frame.dscp()] == index;
            (is_own ? transits[own_count++] : others[other_count++]) = transit;
        }
        std::ranges::copy(std::span{others}.first(other_count), transits.subspan(own_count).begin());
        return transits.first(own_count);
    }

    Egress& egress_;
    std::vector<std::unique_ptr<AnyScheme>> in_use_;
    bool has_screens_ = false;
    bool has_timers_ = false;
    bool uses_tags_ = false;
    std::array<std::uint8_t, 64> scheme_of_dscp_{};
};

}  // namespace spindrift::switching
