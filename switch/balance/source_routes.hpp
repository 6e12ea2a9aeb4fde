// Whole paths as a source ToR names them, for CONGA and ConWeave: an uplink, and the choice at the next tier.
#pragma once

#include "switch/balance/rerouting.hpp"

namespace spindrift::switching {

using PathId = std::uint16_t;

class SourceRoutes {
public:
    explicit SourceRoutes(const SchemeSetup& setup) : ordinals_(setup.context.ports.size()) {
        for (std::size_t port = 0; port < ordinals_.size(); ++port) {
            if (setup.context.ports[port].is_uplink) {
                ordinals_[port] = static_cast<std::uint16_t>(uplinks_.size());
                uplinks_.push_back(static_cast<PortId>(port));
            }
        }
        const std::size_t room = max_paths / std::max<std::size_t>(uplinks_.size(), 1);
        fan_out_ =
            static_cast<std::uint32_t>(std::clamp<std::size_t>(setup.settings.fabric.fan_out, 1, room));
    }

    /// Ids are below it.
    std::size_t count() const { return uplinks_.size() * fan_out_; }
    std::uint32_t fan_out() const { return fan_out_; }

    PathId id_of(PortId uplink, std::uint32_t turn) const {
        return static_cast<PathId>(ordinals_[uplink] * fan_out_ + turn);
    }
    PortId uplink_of(PathId path) const { return uplinks_[path / fan_out_]; }

    PathId draw(const Paths& paths, Random& random) const {
        const PortId uplink = paths.live[random.below(paths.live.size())];
        return id_of(uplink, static_cast<std::uint32_t>(random.below(fan_out_)));
    }

    /// At the tier above the source ToR.
    static PortId follow(PathId path, const Transit& transit) {
        const Paths& paths = *transit.paths;
        return Ecmp::or_stand_in(paths, paths.all[path % paths.all.size()], path);
    }

private:
    static constexpr std::size_t max_paths = UINT16_MAX;

    std::vector<std::uint16_t> ordinals_;  ///< By port.
    std::vector<PortId> uplinks_;
    std::uint32_t fan_out_ = 1;
};

}  // namespace spindrift::switching
