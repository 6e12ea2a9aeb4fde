// LetFlow (Vanini et al., NSDI 2017): after a gap, a flow takes any path. Each switch decides for itself.
#pragma once

#include "switch/balance/rerouting.hpp"

namespace spindrift::config {
class Section;
}

namespace spindrift::switching {

class LetFlow {
public:
    struct Settings {
        static constexpr std::string_view help = "A random path for each flowlet.";

        std::optional<Duration> flowlet_gap;
    };

    static constexpr std::string_view name = "letflow";
    static constexpr bool moves_flows = true;

    LetFlow(const Settings& settings, const SchemeSetup& setup);

    void choose(Time now, PortId ingress, std::span<Transit> transits);

private:
    struct Flow {
        Time last_seen;
        PortId port = no_port;
        bool has_responses = false;
    };

    Ecmp ecmp_;
    Counters& counters_;
    Random random_;
    Duration gap_;
    FlowMembership membership_;
    FlowTable<Flow> flows_;
};

void describe(config::Section& section, LetFlow::Settings& settings);

}  // namespace spindrift::switching
