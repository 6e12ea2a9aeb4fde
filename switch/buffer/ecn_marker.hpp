// Marks departing packets by the depth of the queue that they leave behind, as RED does for DCQCN.
#pragma once

#include "common/core/random.hpp"
#include "switch/buffer/plan.hpp"

namespace spindrift::switching {

class EcnMarker {
public:
    EcnMarker(const Settings& settings, ShardId shard);

    /// A port's thresholds follow at its next `set_rate`.
    void set_settings(const EcnSettings& settings) { settings_ = settings; }
    void set_rate(PortId port, std::optional<Rate> rate);

    /// A queue no deeper than this marks nothing.
    std::uint64_t kmin(PortId port) const { return thresholds_[port].kmin.count; }

    /// The packets left a queue of `depth` bytes, themselves included. Says how many it marked.
    std::uint64_t mark(PortId port, std::span<const Packet> packets, std::uint64_t depth);

private:
    bool is_chosen(const EcnThresholds& thresholds, std::uint64_t depth);

    std::vector<EcnThresholds> thresholds_;
    EcnSettings settings_;
    Random random_;
};

}  // namespace spindrift::switching
