// What `spindrift run` prints, and its timing.json.
#pragma once

#include "apps/results/summary.hpp"
#include "apps/scenario/plan.hpp"

namespace spindrift::apps {

/// The fabric and the mechanisms that are active in it, in one line.
std::string overview(const FabricPlan& plan);

/// The table of workloads, what the fabric did, and the verdict.
std::string run_report(const Summary& summary);

/// Differs if the effective config, an input file's contents, the clock, the duration or the program does.
std::string fingerprint(const FabricPlan& plan, const std::string& effective_config,
                        std::optional<Duration> duration);

struct Timing {
    double startup_seconds = 0;
    double wall_seconds = 0;
    double behind_share = 0;
    std::optional<Duration> stopped_after;
    WindowWork work;
    std::string fingerprint;
};

/// With the process's CPU time and peak memory so far.
std::string timing_json(const Timing& timing, const Summary& summary);

}  // namespace spindrift::apps
