// An example of a load balancer: requests take the live paths in turn. See docs/extending.md.
#pragma once

#include "switch/balance/ecmp.hpp"
#include "switch/balance/spraying.hpp"

namespace spindrift::switching {

class RoundRobin {
public:
    static constexpr std::string_view name = "round-robin";
    static constexpr bool sprays = true;

    explicit RoundRobin(const SchemeSetup& setup) : ecmp_(setup) {}

    void choose(Time /*now*/, PortId /*ingress*/, std::span<Transit> transits) {
        for (Transit& transit : transits) {
            const std::vector<PortId>& live = transit.paths->live;
            const bool is_sprayed = live.size() > 1 && is_rc_request(transit.frame);
            transit.egress = is_sprayed ? live[turn_++ % live.size()] : ecmp_.path_of(transit);
        }
    }

private:
    Ecmp ecmp_;
    std::size_t turn_ = 0;
};

}  // namespace spindrift::switching
