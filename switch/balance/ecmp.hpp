// Equal-cost multi-path: a flow's hash picks its path.
#pragma once

#include "switch/balance/flow_hash.hpp"
#include "switch/balance/scheme.hpp"

namespace spindrift::switching {

class Ecmp {
public:
    static constexpr std::string_view name = "ecmp";

    explicit Ecmp(const SchemeSetup& setup) : salt_(setup.salt()) {}

    void choose(Time /*now*/, PortId /*ingress*/, std::span<Transit> transits) const {
        for (Transit& transit : transits) {
            transit.egress = path_of(transit);
        }
    }

    /// Other schemes use it for the packets that they leave alone.
    [[gnu::always_inline]] PortId path_of(const Transit& transit) const {
        const Paths& paths = *transit.paths;
        if (paths.live.size() == 1) {
            return paths.live.front();
        }
        const std::uint32_t hash = hash_of(transit.frame);
        return or_stand_in(paths, paths.all[scale_hash(hash, paths.all.size())], hash);
    }

    [[gnu::always_inline]] std::uint32_t hash_of(const wire::Frame& frame) const {
        return flow_hash(frame, salt_);
    }

    /// Only the flows of a port that is down move, so that the others are not reordered.
    [[gnu::always_inline]] static PortId or_stand_in(const Paths& paths, PortId port, std::uint32_t hash) {
        if (paths.live.size() == paths.all.size() || paths.is_live(port)) [[likely]] {
            return port;
        }
        return paths.live[scale_hash(static_cast<std::uint32_t>(mix(hash)), paths.live.size())];
    }

private:
    std::uint64_t salt_;
};

}  // namespace spindrift::switching
