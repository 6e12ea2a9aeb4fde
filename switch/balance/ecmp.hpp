// Equal-cost multi-path: a flow's hash picks its path.
#pragma once

#include "switch/balance/flow_hash.hpp"
#include "switch/balance/scheme.hpp"

namespace spindrift::switching {

class Ecmp {
public:
    static constexpr std::string_view name = "ecmp";

    explicit Ecmp(const SchemeSetup& setup) : ports_(setup.context.ports), salt_(setup.salt()) {}

    void choose(Time /*now*/, PortId /*ingress*/, std::span<Transit> transits) const {
        for (Transit& transit : transits) {
            const Paths& paths = *transit.paths;
            if (paths.live.size() == 1) {
                transit.egress = paths.live.front();
                continue;
            }
            const std::uint32_t hash = flow_hash(transit.frame, salt_);
            transit.egress = paths.all[scale_hash(hash, paths.all.size())];
            // Only the flows of a port that is down move, so that the others are not reordered.
            if (!ports_[transit.egress].is_up) [[unlikely]] {
                transit.egress =
                    paths.live[scale_hash(static_cast<std::uint32_t>(mix(hash)), paths.live.size())];
            }
        }
    }

private:
    const std::vector<Port>& ports_;
    std::uint64_t salt_;
};

}  // namespace spindrift::switching
