// Tells when a multicast has become worse than unicasts would be.
#pragma once

#include <optional>
#include <string_view>
#include <utility>

#include "apps/traffic/rnic.hpp"
#include "common/core/units.hpp"
#include "rnic_emu/api/resources.hpp"

namespace spindrift::apps::workload::broadcast {

/// A low goodput alone proves nothing: small messages have one, and congestion would slow unicasts as much.
/// So by default it asks whether resends take more of the link than a copy for each receiver would.
class CollapseWatch {
public:
    CollapseWatch(Duration period, std::uint32_t packet_size, std::optional<Rate> floor)
        : period_(period), packet_size_(packet_size), floor_(floor) {}

    Duration period() const { return period_; }

    /// Call it once a period. It gives the reason when two in a row were bad.
    std::optional<std::string_view> check(const QpStatus& qp, std::uint64_t receivers) {
        const std::uint64_t acknowledged =
            qp.acknowledged_bytes - std::exchange(acknowledged_, qp.acknowledged_bytes);
        const std::uint64_t resent =
            (qp.resent_packets - std::exchange(resent_, qp.resent_packets)) * packet_size_;
        const bool is_slow = floor_ && acknowledged < floor_->bytes_in(period_).count;
        // With no progress at all a member is dead, and the switch is about to say which.
        const bool is_wasteful = acknowledged > 0 && receivers > 1 && resent / (receivers - 1) > acknowledged;
        if (!std::exchange(was_bad_, is_slow || is_wasteful) || !was_bad_) {
            return std::nullopt;
        }
        return is_slow ? "its goodput fell below `fallback_below`"
                       : "its resends took more of the link than unicasts would";
    }

private:
    Duration period_;
    std::uint32_t packet_size_;
    std::optional<Rate> floor_;
    std::uint64_t acknowledged_ = 0;
    std::uint64_t resent_ = 0;
    bool was_bad_ = false;
};

}  // namespace spindrift::apps::workload::broadcast
