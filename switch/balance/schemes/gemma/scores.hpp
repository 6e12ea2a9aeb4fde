// How good each uplink is for one destination: from its own queue, and from what the spine above has
// reported.
#pragma once

#include "switch/balance/rerouting.hpp"
#include "switch/balance/schemes/gemma/settings.hpp"

namespace spindrift::switching::gemma {

/// In bytes. Under the rule of least wait, those that the switch's fastest port sends in that time.
using Score = std::uint64_t;

class Scores {
public:
    /// Stays valid for as long as it is used.
    using RackId = std::uint16_t;

    Scores(const SchemeSetup& setup, const Settings& settings);

    /// A rack beyond the table's limit shares the first, which has no reports.
    RackId rack_of(FlowKey rack);

    /// What this switch reports of one of its ports, in KiB, or under the rule of least wait in nanoseconds.
    std::uint32_t measure(Time now, PortId port) const;
    void note_report(Time now, RackId rack, PortId uplink, std::uint32_t value);

    /// The path that a flow should leave `current` for, or `no_port`.
    [[gnu::always_inline]] PortId better_path(Time now, RackId rack, const Transit& transit, PortId current) {
        const Score score = score_of(now, rack, current);
        return score > threshold_ ? find_better(now, rack, transit, score) : no_port;
    }

    /// A bit for each of these paths, among the first 64 ports, that no flow to the rack would leave.
    std::uint64_t calm_ports(Time now, RackId rack, const Paths& paths) const {
        std::uint64_t calm = 0;
        for (const PortId port : paths.live) {
            calm |= port < 64 && score_of(now, rack, port) <= threshold_ ? std::uint64_t{1} << port : 0;
        }
        return calm;
    }

    /// For a flow that has nothing on any path.
    PortId first_path(Time now, RackId rack, const Transit& transit);

private:
    struct Report {
        Time heard;
        Score score = 0;
    };

    [[gnu::always_inline]] Score score_of(Time now, RackId rack, PortId uplink) const {
        const Report& report = reports_[rack * uplink_count_ + ordinals_[uplink]];
        const Duration age = now - report.heard;
        if (rule_ == Rule::published) {
            return egress_.queued_bytes(uplink) * local_weight_ + (age < lifetime_ ? report.score : 0);
        }
        // Without news, a queue is taken to drain at half of its rate.
        const Score drained = bytes_in(age) / 2;
        return bytes_in(egress_.wait_at(now, uplink, 0)) +
               (age < lifetime_ && report.score > drained ? report.score - drained : 0);
    }

    Score bytes_in(Duration span) const {
        return static_cast<Score>(static_cast<double>(span.ticks) * bytes_per_tick_);
    }
    std::pair<PortId, Score> find_best(Time now, RackId rack, const Transit& transit);
    PortId find_better(Time now, RackId rack, const Transit& transit, Score current);

    Egress& egress_;
    Random random_;
    Rule rule_;
    Score threshold_;
    std::uint32_t local_weight_;
    Duration lifetime_;
    double bytes_per_tick_ = 0;
    std::vector<std::uint16_t> ordinals_;  ///< Of the uplinks, by port.
    std::size_t uplink_count_ = 0;
    boost::unordered_flat_map<FlowKey, RackId> racks_;
    std::vector<Report> reports_;  ///< By rack, and then by uplink.
};

}  // namespace spindrift::switching::gemma
