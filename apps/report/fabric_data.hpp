// A fabric of any size, reduced to what one picture and a few charts can show.
#pragma once

#include "apps/report/link_load.hpp"
#include "apps/report/page.hpp"

namespace spindrift::apps::report {

/// An object with `tiers` of grouped nodes, the `bundles` of links between the groups, the `hops` from tier
/// to tier with their queues and pauses over time, the `port_names` that those refer to, and the `busiest`
/// links. The samples are some of one series, in its order.
Json fabric_data(const FabricPlan& plan, const LinkLoads& loads, std::span<const CableEnd> ports,
                 std::span<const Series::Sample* const> samples);

}  // namespace spindrift::apps::report
