// series.csv: goodput, queue depth, pause time and load over time, in bounded memory.
#pragma once

#include "apps/fabric/flow_series.hpp"

namespace spindrift::apps {

/// As in "leaf0:spine1".
std::string port_label(const FabricPlan& plan, CableEnd port);

/// Samples are running totals, so that when there are too many, every other one can simply be left out.
class Series {
public:
    struct Sample {
        Time time;
        std::vector<std::uint64_t> acknowledged_bytes;
        std::vector<switching::PortProbe> ports;
    };

    explicit Series(const FabricPlan& plan);

    Time next_sample() const { return Time{} + interval_ * static_cast<std::int64_t>(samples_.size()); }
    void sample(Fabric& fabric);
    /// The shares may be sampled less often than the rest, and must not lack the run's end.
    void finish(Fabric& fabric);

    /// As of the latest sample.
    const std::vector<workload::Progress>& progress() const { return progress_; }

    const std::vector<Sample>& samples() const { return samples_; }
    /// Those of a sample.
    const std::vector<CableEnd>& ports() const { return ports_; }

    std::string csv() const;
    const ShareSeries& shares() const { return shares_; }
    const FlowSeries& flows() const { return flows_; }

private:
    const FabricPlan& plan_;
    Duration interval_;
    std::size_t max_samples_;
    std::vector<CableEnd> ports_;
    std::vector<Sample> samples_;
    std::vector<workload::Progress> progress_;
    ShareSeries shares_;
    FlowSeries flows_;
};

}  // namespace spindrift::apps
