// How busy each link was while the workloads offered their traffic.
#pragma once

#include "apps/fabric/series.hpp"

namespace spindrift::apps::report {

struct LinkLoads {
    /// One direction of a link.
    struct Direction {
        NodeId from = 0;
        NodeId to = 0;
        /// The percentage of the span for which it was sending.
        double load = 0;
        /// At `from`.
        PortId port = 0;
        Rate rate;
        /// Which of a sample's ports counts it, and whether that is at the receiving end.
        std::size_t meter = 0;
        bool is_metered_at_receiver = false;

        /// So far, with the FCS, the preamble and the gap.
        std::uint64_t wire_bytes(const Series::Sample& sample) const;
    };

    /// The span: from the first message to the last arrival of flows that keep arriving, and to the end of
    /// any other workload.
    Time begin;
    Time end;
    /// The busiest first.
    std::vector<Direction> directions;
};

LinkLoads link_loads(const FabricPlan& plan, const Summary& summary, const Series& series);

}  // namespace spindrift::apps::report
