// Flows that are known before the run, as a file or an incast has them.
#pragma once

#include "apps/workload/kind.hpp"

namespace spindrift::apps::workload {

/// Flow files write 10^12 bytes or more for a flow that is to last as long as the run.
inline constexpr std::uint64_t max_flow_length = std::uint64_t{1} << 60;

/// One WRITE on a QP of its own, or several if it is longer than a message can be.
struct PlannedFlow {
    wire::IpAddress to{};
    /// From the workload's start.
    Duration due;
    std::uint64_t bytes = 0;
    /// Unless it is zero, the flow is cut off this long after it is due.
    Duration lifetime;
};

struct FlowListSettings {
    /// In the order of their times.
    std::vector<PlannedFlow> flows;
    bool verify = true;
    /// The whole schedule waits if its first flow is not connected in time, since that peer may not run yet.
    bool waits_for_peer = true;

    Profile::Timing timing = Profile::Timing::own;

    std::unique_ptr<Workload> start(const Workload::Context& context) const;
    std::vector<Part> split(std::size_t most) const;
    Profile profile() const { return {.qps = flows.size(), .timing = timing}; }
    void list_loads(const LoadSink& offer) const;
};

/// Collects one workload's flows by their sources.
class FlowLists {
public:
    explicit FlowLists(ScenarioSite& site) : site_(site) {}

    void add(std::uint32_t from, std::uint32_t to, std::uint64_t bytes, Duration due = {},
             Duration lifetime = {}) {
        lists_[from].flows.push_back({site_.hosts[to].address, due, bytes, lifetime});
    }
    std::map<std::uint32_t, FlowListSettings> take();
    void give();

private:
    ScenarioSite& site_;
    std::map<std::uint32_t, FlowListSettings> lists_;
};

/// The key `size` of a kind whose flows all have one.
void describe_flow_size(config::Section& section, Bytes& size);

}  // namespace spindrift::apps::workload
