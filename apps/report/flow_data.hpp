// The rates of single flows over time.
#pragma once

#include "apps/fabric/flow_series.hpp"
#include "apps/report/page.hpp"

namespace spindrift::apps::report {

/// An element for each of the series' QPs. One that carried a single row of flows.csv has its `number`.
Json flow_data(const Topology& topology, const Summary& summary, const FlowSeries& series);

}  // namespace spindrift::apps::report
