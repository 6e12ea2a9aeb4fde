// The few ports of a fabric that a reader should look at first.
#pragma once

#include "apps/report/link_load.hpp"
#include "apps/report/page.hpp"

namespace spindrift::apps::report {

/// An object with the `worst_ports`, the `queues` of the whole fabric as distributions, and the busiest
/// links' load over time as a `heat_map`.
Json port_data(const FabricPlan& plan, const Summary& summary, const Series& series, const LinkLoads& loads);

}  // namespace spindrift::apps::report
