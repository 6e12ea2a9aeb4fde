// Which of the eight priorities a frame travels in. Both engines map traffic the same way.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>

#include "common/wire/frame.hpp"

namespace spindrift {

using Priority = std::uint8_t;
using wire::priority_count;

/// RoCEv2 whose DSCP no class names.
inline constexpr Priority default_roce_priority = 3;
/// The DSCP that the RNIC sends RoCEv2 with when no class is chosen.
inline constexpr std::uint8_t default_roce_dscp = 26;
/// CNPs, and the ARP and neighbour discovery that a node sends.
inline constexpr Priority control_priority = 6;

/// A `[class.NAME]` table: all traffic with one DSCP.
struct TrafficClass {
    std::string name;
    std::uint8_t dscp = 0;
    Priority priority = default_roce_priority;
    /// PFC protects its priority.
    bool lossless = true;
    /// The RNICs' schemes for it, if not those that they use otherwise.
    std::optional<std::string> recovery;
    std::optional<std::string> congestion_control;
    std::optional<std::string> entropy;
};

/// A bit for each priority.
using PrioritySet = std::uint32_t;

/// That of other RoCEv2, unless a class makes it lossy, and those of the lossless classes.
inline PrioritySet lossless_priorities(std::span<const TrafficClass> classes) {
    PrioritySet set = 1U << default_roce_priority;
    for (const TrafficClass& each : classes) {
        set = each.lossless ? set | 1U << each.priority : set & ~(1U << each.priority);
    }
    return set;
}

class PriorityMap {
public:
    explicit PriorityMap(std::span<const TrafficClass> classes = {}) {
        by_dscp_[0].fill(0);
        by_dscp_[1].fill(default_roce_priority);
        set(wire::cnp_dscp, control_priority);
        for (const TrafficClass& traffic_class : classes) {
            set(traffic_class.dscp, traffic_class.priority);
        }
    }

    Priority of(std::uint8_t dscp, bool is_roce) const { return by_dscp_[is_roce ? 1 : 0][dscp]; }

    /// What is not IP goes by its VLAN tag's PCP.
    Priority of(const wire::Frame& frame) const {
        if (frame.is_ip()) {
            return of(frame.dscp(), frame.is_roce);
        }
        return frame.has_vlan() ? frame.vlan_tag().pcp() : 0;
    }

private:
    void set(std::uint8_t dscp, Priority priority) { by_dscp_[0][dscp] = by_dscp_[1][dscp] = priority; }

    std::array<std::array<Priority, 64>, 2> by_dscp_{};
};

}  // namespace spindrift
