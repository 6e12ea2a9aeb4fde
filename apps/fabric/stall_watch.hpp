// Watches a run for what makes it slow without failing it: a fabric that has work and delivers nothing, and a
// priority that never gets its turn.
#pragma once

#include "apps/fabric/fabric.hpp"

namespace spindrift::apps {

class StallWatch {
public:
    explicit StallWatch(const FabricPlan& plan);

    /// A stall counts as up to two of the intervals too short. They grow with the run, to bound their cost.
    Time next_sample() const { return next_sample_; }
    void sample(Fabric& fabric);

    /// Where starvation is why the workload's QPs ran out of retries, its errors say so.
    void explain(workload::Result& result) const;
    /// Adds all that it has found.
    void report(Summary& summary) const;

private:
    struct Probe {
        Time time;
        PriorityProbe port;
    };

    struct Starvation {
        Duration length;
        CableEnd port;
        Priority by = 0;
    };

    void look_for_starvation(Fabric& fabric);
    std::string describe(Priority priority) const;
    std::string name_of(Priority priority) const;

    const FabricPlan& plan_;
    Duration threshold_;
    Time next_sample_;
    std::uint64_t delivered_ = 0;
    std::uint64_t timeouts_ = 0;
    Time stalled_since_ = Time::never();
    /// Of the stall in progress, once it is long enough to be one.
    Duration counted_;
    Stalls stalls_;
    /// By port and priority: the first probe since which it has waited without a turn.
    std::map<std::tuple<NodeId, PortId, Priority>, Probe> waiting_;
    /// The longest of each priority.
    std::array<Starvation, priority_count> starvations_{};
};

}  // namespace spindrift::apps
