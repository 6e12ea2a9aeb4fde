// Splits a burst by the scheme of each packet's traffic class, and calls each scheme once.
#pragma once

#include <variant>

#include "switch/balance/scheme.hpp"

namespace spindrift::switching {

template <Scheme... Schemes>
class BalancerOf {
public:
    static constexpr std::array<std::string_view, sizeof...(Schemes)> names{Schemes::name...};

    /// The settings name only schemes that exist.
    explicit BalancerOf(const SchemeSetup& setup) {
        scheme_of_dscp_.fill(find_or_add(setup.settings.load_balancer, setup));
        for (const ClassBalancer& choice : setup.settings.class_balancers) {
            scheme_of_dscp_[choice.dscp] = find_or_add(choice.load_balancer, setup);
        }
    }

    /// It may reorder packets of different classes, but never those of one.
    void choose(Time now, PortId ingress, std::span<Transit> transits) {
        for (std::size_t index = 0; !transits.empty(); ++index) {
            const bool is_last = index + 1 == in_use_.size();
            const std::span<Transit> part = is_last ? transits : gather(index, transits);
            if (!part.empty()) {
                std::visit([&](auto& scheme) { scheme.choose(now, ingress, part); }, in_use_[index]);
            }
            transits = transits.subspan(part.size());
        }
    }

private:
    using AnyScheme = std::variant<Schemes...>;

    std::uint8_t find_or_add(std::string_view name, const SchemeSetup& setup) {
        const auto found =
            std::ranges::find(in_use_, name, [](const AnyScheme& any) { return names[any.index()]; });
        const auto index = static_cast<std::uint8_t>(found - in_use_.begin());
        if (found == in_use_.end()) {
            ((Schemes::name == name ? void(in_use_.emplace_back(std::in_place_type<Schemes>, setup))
                                    : void()),
             ...);
        }
        return index;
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

    std::vector<AnyScheme> in_use_;
    std::array<std::uint8_t, 64> scheme_of_dscp_{};
};

}  // namespace spindrift::switching
