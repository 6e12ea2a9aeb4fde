// One RNIC with its own workloads and the server of its peers': all that a driver needs to run a host.
#pragma once

#include <memory>

#include "apps/host/policy.hpp"
#include "apps/traffic/results.hpp"
#include "apps/workload/plan.hpp"
#include "common/core/engine.hpp"
#include "common/core/packet_pool.hpp"
#include "rnic_emu/api/counters.hpp"

namespace spindrift::apps::workload {

struct HostSettings {
    rnic::Settings rnic;
    PortSettings port;
    std::vector<TrafficClass> classes;
    /// Each class that they name is in `classes`.
    std::vector<Settings> workloads;
    /// Its own entries in declared groups, whose QPNs and keys nothing else may take.
    std::vector<GroupMember> memberships;
    /// Worth it where all hosts share a clock.
    bool records_arrivals = false;
    /// In any order. Each is one that `Host::change_policy` accepts.
    std::vector<PlannedChange> changes;
    /// Another shard of its RNIC has workloads, so it finishes when it is idle even if it has none.
    bool has_busy_sibling = false;

    // The rest only in a scenario.
    Courier* courier = nullptr;
    Launcher* launcher = nullptr;
    bool keeps_journals = false;
    NvLinkSettings nvlink;
    /// The GPUs of its server, itself included. Empty without NVLink.
    std::vector<wire::IpAddress> server;
    std::optional<PortSettings> second_port;
    /// For its `Ways`.
    std::shared_ptr<const SecondAddresses> second_addresses;
    std::size_t first_turn = 0;
};

struct HostSnapshot : HostResults {
    Counters counters;
    Drops drops;
    /// Of the schemes in use.
    Counts scheme_counts;

    /// Adds that of another shard of the RNIC. The parts of a workload have its name.
    void merge(const HostSnapshot& shard);

    /// A sender that died spoils the run of a host that waited for it, but not that of a mere server.
    bool ok() const {
        return std::ranges::all_of(workloads, &Result::ok) && served.corrupt_bytes.value_or(0) == 0 &&
               (workloads.empty() || served.failed_flows == 0);
    }
};

class Host : public Engine {
public:
    /// Its workloads and its peers' have ended, or it has stopped. A host without workloads never finishes
    /// by itself.
    virtual bool is_finished() const = 0;

    /// Its own workloads have ended, whatever its peers do. A host without any says so from the start.
    virtual bool have_workloads_ended() const = 0;

    /// Ends its workloads early, with partial results. It goes on serving, so a fabric whose hosts are all
    /// told this, and driven on until their workloads have ended, gets every verdict and no error.
    virtual void stop_workloads(Time now) = 0;

    /// The same for when nothing can make progress: unfinished workloads fail, and name what is stuck.
    virtual void give_up(Time now) = 0;
    virtual void give_up(Time now, std::size_t workload) = 0;

    /// Ends the workloads early and disconnects the peers. Drive it on until it is finished, or for as long
    /// as a silent peer is worth.
    virtual void stop(Time now) = 0;

    /// Takes a CM message from the environment's `CmCarrier`.
    virtual void receive_cm(Time now, PortId port, const wire::IpAddress& source,
                            const wire::IpAddress& destination, const wire::CmMessage& message) = 0;

    /// From the `Courier`.
    virtual void receive_letter(Time now, const Letter& letter) = 0;

    /// At any time. An unfinished workload's result is marked as partial.
    virtual HostSnapshot snapshot(Detail detail = Detail::messages) const = 0;

    /// Of the workload with this index in the settings.
    virtual Progress progress(std::size_t workload) const = 0;
    /// The bytes acknowledged on each QP of a stream. Empty for the other kinds.
    virtual std::vector<std::uint64_t> progress_by_qp(std::size_t workload) const = 0;

    /// Takes effect at once and whole, or not at all.
    virtual Refusal change_policy(Time now, const PolicyChange& change) = 0;

    /// For further clients, on the driver's thread.
    virtual Device& device(PortId port) = 0;
    Device& device() { return device(0); }

protected:
    using Engine::Engine;
};

/// The pool must outlive the host, which releases every packet that it still holds.
std::unique_ptr<Host> make_host(const HostSettings& settings, PacketPool& pool,
                                const Environment& environment = {});

}  // namespace spindrift::apps::workload
