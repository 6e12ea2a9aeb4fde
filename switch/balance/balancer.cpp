#include "switch/balance/balancer.hpp"

namespace spindrift::switching {

Balancer::Balancer(const SchemeSetup& setup) {
    scheme_of_dscp_.fill(find_or_add(setup.settings.load_balancer, setup));
    for (const ClassBalancer& choice : setup.settings.class_balancers) {
        scheme_of_dscp_[choice.dscp] = find_or_add(choice.load_balancer, setup);
    }
}

std::uint8_t Balancer::find_or_add(std::string_view name, const SchemeSetup& setup) {
    const auto index =
        static_cast<std::uint8_t>(std::ranges::find(in_use_, name, &Use::name) - in_use_.begin());
    if (index < in_use_.size()) {
        return index;
    }
    const BalancerKind& kind = balancers()[name];
    in_use_.push_back({kind.name, kind.make(setup)});
    if (kind.screens) {
        screening_.push_back(in_use_.back().scheme.get());
    }
    if (kind.has_timers) {
        timed_.push_back(in_use_.back().scheme.get());
    }
    if (kind.watches_last_hop) {
        setup.egress.watch_last_hop(kind.lands_only_tagged);
    }
    uses_tags_ |= kind.tags;
    return index;
}

void Balancer::on_control(Time now, PortId ingress, const Control& control) {
    for (const Use& use : in_use_) {
        use.scheme->on_control(now, ingress, control);
    }
}

void Balancer::advance(Time now) {
    for (AnyScheme* scheme : timed_) {
        scheme->advance(now);
    }
}

Counts Balancer::counts() const {
    Counts counts;
    for (const Use& use : in_use_) {
        merge_counts(counts, use.scheme->counts());
    }
    return counts;
}

void Balancer::list_hot(HotLines& hot) const {
    hot.add_elements(in_use_);
    hot.add_elements(std::as_bytes(std::span{screening_}));
    hot.add_elements(std::as_bytes(std::span{timed_}));
    for (const Use& use : in_use_) {
        use.scheme->list_hot(hot);
    }
}

/// Moves one scheme's packets to the front. `std::stable_partition` would allocate.
std::span<Transit> Balancer::gather(std::size_t index, std::span<Transit> transits) const {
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

}  // namespace spindrift::switching
