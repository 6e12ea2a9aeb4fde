// Themis (Liu, Li and Chen, APNet 2025): packet spraying for RNICs that NAK whatever arrives out of order.
// A switch is a source ToR for what its hosts send, a destination ToR for what they receive, and otherwise a
// spine.
#pragma once

#include "switch/balance/schemes/themis/nak_filter.hpp"
#include "switch/balance/schemes/themis/sprayer.hpp"

namespace spindrift::switching {

class Themis {
public:
    using Settings = themis::Settings;
    using Counters = themis::Counters;

    static constexpr std::string_view name = "themis";
    static constexpr bool sprays = true;

    static void fit(Settings& settings, scheme::Scenario& scenario) {
        if (!settings.paths) {
            settings.paths = std::min(scenario.count_paths(), Settings::max_paths);
        }
        settings.tail_timeout =
            settings.tail_timeout.value_or(nanoseconds(scenario.facts().ack_timeout.nanoseconds() / 8));
    }

    Themis(const Settings& settings, const SchemeSetup& setup)
        : ports_(setup.context.ports),
          egress_(setup.egress),
          is_tor_(std::ranges::any_of(ports_, &Port::is_host)),
          sprayer_(setup, settings, counters_),
          filter_(setup, settings, setup.settings.dscps_of(name), counters_) {}

    /// Feedback can travel in a class of its own.
    std::span<Transit> screen(Time now, PortId ingress, std::span<Transit> transits) {
        return ports_[ingress].is_host ? filter_.screen(now, ingress, transits) : transits;
    }

    void choose(Time /*now*/, PortId ingress, std::span<Transit> transits) const {
        ports_[ingress].is_host ? sprayer_.at_source(transits) : sprayer_.at_spine(transits);
    }

    void land(Time now, std::span<Transit> transits) {
        if (is_tor_) {
            filter_.land(now, transits);
        } else {
            std::ranges::for_each(transits, [&](const Transit& transit) { egress_.land(transit.packet); });
        }
    }
    void advance(Time now) { filter_.advance(now); }
    Time next_deadline() const { return filter_.next_deadline(); }
    void list_hot(HotLines& hot) const { filter_.list_hot(hot); }
    const Counters& counters() const { return counters_; }

private:
    Counters counters_;
    const std::vector<Port>& ports_;
    Egress& egress_;
    bool is_tor_;
    themis::Sprayer sprayer_;
    themis::NakFilter filter_;
};

}  // namespace spindrift::switching
