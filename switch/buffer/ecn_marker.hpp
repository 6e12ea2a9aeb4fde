// Marks departing packets by the depth of the queue that they leave behind, as RED does for DCQCN.
#pragma once

#include "common/core/random.hpp"
#include "switch/buffer/plan.hpp"

namespace spindrift::switching {

class EcnMarker {
public:
    EcnMarker(const Settings& settings, ShardId shard);

    /// A port's thresholds follow at its next `set_rate`.
    void set_settings(const Settings& settings);
    void set_rate(PortId port, std::optional<Rate> rate);

    /// A queue no deeper than this marks nothing.
    std::uint64_t kmin(PortId port) const;

    /// The packets left a queue of `depth` bytes, themselves included. Says how many it marked.
    std::uint64_t mark(PortId port, std::span<const Packet> packets, std::uint64_t depth);

private:
    struct Profile {
        EcnSettings settings;
        /// By port.
        std::vector<EcnThresholds> thresholds;
    };

    const Profile& profile_of(Packet packet) const;
    bool is_chosen(const Profile& profile, PortId port, std::uint64_t depth);

    /// The switch's, and then those of classes.
    std::vector<Profile> profiles_;
    std::array<std::uint8_t, 64> profile_of_dscp_{};
    Random random_;
};

}  // namespace spindrift::switching
