// Plain spraying: any live path, drawn anew for each packet.
#pragma once

#include "switch/balance/ecmp.hpp"
#include "switch/balance/spraying.hpp"

namespace spindrift::switching {

class RandomSpray {
public:
    static constexpr std::string_view name = "random";
    static constexpr bool sprays = true;

    explicit RandomSpray(const SchemeSetup& setup)
        : ecmp_(setup), random_(setup.salt() + setup.context.shard) {}

    void choose(Time /*now*/, PortId /*ingress*/, std::span<Transit> transits) {
        for (Transit& transit : transits) {
            const std::vector<PortId>& live = transit.paths->live;
            transit.egress = live.size() > 1 && is_rc_request(transit.frame)
                                 ? live[random_.below(live.size())]
                                 : ecmp_.path_of(transit);
        }
    }

private:
    Ecmp ecmp_;
    Random random_;
};

}  // namespace spindrift::switching
