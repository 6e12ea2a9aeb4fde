// Drives a fabric until there is a verdict, with samples and progress on the way.
#pragma once

#include <set>

#include "apps/fabric/series.hpp"
#include "apps/fabric/stall_watch.hpp"

namespace spindrift::apps {

class ControlPlane;

/// Logs each of the workloads' errors once, and only the first few of a workload.
class ErrorLog {
public:
    void add(const workload::Result& result);

private:
    std::map<std::string, std::set<std::string>> logged_;
    FallbackLog fallbacks_;
};

/// Until its workloads have ended or are stuck, `duration` has passed, or a signal has come. `control` may be
/// null. In the last two cases it says after how long it stopped them.
std::optional<Duration> run_to_end(Fabric& fabric, Series& series, StallWatch& watch, ErrorLog& errors,
                                   std::optional<Duration> duration, ControlPlane* control);

}  // namespace spindrift::apps
