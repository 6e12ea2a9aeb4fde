// A plan's engines on a driver under either clock, with the control plane that keeps their routes.
#pragma once

#include <map>

#include "apps/results/share_series.hpp"
#include "apps/results/summary.hpp"
#include "apps/scenario/plan.hpp"
#include "switch/api/shard.hpp"

namespace spindrift {
class Watcher;
}

namespace spindrift::apps {

class Programs;
class VerbsAccess;

/// From when the routes avoid which links.
std::map<Time, std::vector<LinkId>> route_changes(const FabricPlan& plan, std::span<const Cable> cables);

class Fabric final : private rnic::CmCarrier, private workload::Courier, private workload::Launcher {
public:
    /// Keeps a reference to the plan. Captures and programs' logs go to `output_folder`. With a
    /// `watcher` it makes no captures, and its jobs keep a journal.
    Fabric(const FabricPlan& plan, const std::filesystem::path& output_folder,
           std::vector<std::string> eal_arguments, std::size_t threads = 1, Watcher* watcher = nullptr);
    Fabric(const Fabric&) = delete;
    Fabric& operator=(const Fabric&) = delete;
    ~Fabric() override;

    const FabricPlan& plan() const { return plan_; }
    Driver& driver() { return *driver_; }
    Time now() const { return driver_->now(); }

    void run_until(Time end);

    /// For a job on that node's lcore.
    workload::Host& host(NodeId node) { return *hosts_[node]; }
    switching::Shard& shard(NodeId node) { return *switches_[node - topology_.host_count()]; }
    /// As that switch has them now.
    const std::vector<switching::Route>& routes(NodeId node) const {
        return routes_[node - topology_.host_count()];
    }

    /// Under the live clock: the same cables, with other faults and captures. The routes follow.
    void rewire(std::vector<Cable> cables);

    /// No event and no change of routes is still to come, and no program runs.
    bool has_drained() const;

    bool have_workloads_ended();
    void stop_workloads();
    void give_up();
    void give_up(std::size_t workload);
    /// Those that still run.
    void end_programs();

    /// For each of the scenario's workloads.
    std::vector<workload::Progress> progress();
    void sample_shares(ShareSeries& shares);

    /// Calls `visit` with each host's totals so far of each of its workloads.
    void visit_results(const std::function<void(const workload::Result&)>& visit);

    /// Calls `visit` for each port of each node but the attached ones, in the order of the nodes.
    void probe_ports(const std::function<void(NodeId, PortId, const switching::PortProbe&)>& visit);
    void probe_priorities(const std::function<void(NodeId, PortId, const PriorityProbe&)>& visit);

    /// Over all hosts.
    rnic::Counters rnic_counters();
    /// A switch holds a packet, or a QP waits for an answer.
    bool has_work_in_flight();

    /// Stops the driver and takes the fabric apart.
    Summary finish();

private:
    Duration handshake_time() const override { return Driver::max_deferral; }
    void carry(const wire::IpAddress& source, const wire::IpAddress& destination,
               const wire::CmMessage& message) override;
    void deliver(const wire::IpAddress& host, const workload::Letter& letter) override;
    void launch(const workload::ProgramJob& job, std::shared_ptr<workload::ProgramOutcome> outcome) override;

    Layout layout_of(std::span<const Cable> cables) const;
    std::unique_ptr<Driver> make_driver(std::vector<std::string> eal_arguments, std::size_t threads) const;
    void add_host(NodeId host, bool has_programs);
    void prepare_programs(const std::filesystem::path& logs);
    void add_switch(NodeId node, const Routing& routing);
    void change_routes(const std::vector<LinkId>& down);
    /// Calls `probe(node, port, now)` where each engine runs, and then `visit` here.
    template <typename Probe>
    void probe_each_port(auto probe, const std::function<void(NodeId, PortId, const Probe&)>& visit);
    /// For each port of each emulated host, where its engine runs.
    void visit_devices(const std::function<void(const rnic::Device&)>& visit);
    NodeResult collect(NodeId node);

    const FabricPlan& plan_;
    const Topology& topology_;
    Watcher* watcher_;
    std::vector<Cable> cables_;
    std::unique_ptr<Driver> driver_;
    /// Null where a device is attached, and for a twin.
    std::vector<std::unique_ptr<workload::Host>> hosts_;
    /// Under the virtual clock, only for the hosts that have programs.
    std::map<NodeId, std::unique_ptr<VerbsAccess>> verbs_;
    std::unique_ptr<Programs> programs_;
    std::vector<std::unique_ptr<switching::Shard>> switches_;
    std::vector<std::vector<switching::Route>> routes_;
    std::map<wire::IpAddress, CableEnd> port_at_;
    /// All but the attached hosts and the twins.
    std::vector<NodeId> emulated_;
    /// The hosts that have workloads, and how many of the first are known to have ended theirs.
    std::vector<NodeId> senders_;
    std::size_t ended_senders_ = 0;
    /// Those that are still to come.
    std::map<Time, std::vector<LinkId>> route_changes_;
    std::vector<LinkId> avoided_links_;
};

}  // namespace spindrift::apps
