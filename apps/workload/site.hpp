// What a kind plans with: the hosts of a scenario, or the one port of a daemon.
#pragma once

#include <map>
#include <typeindex>

#include "apps/workload/plan.hpp"

namespace spindrift::apps::workload {

/// In one workload, but for a stream. Each is remembered for flows.csv.
inline constexpr std::uint64_t max_messages = 10'000'000;

/// Whatever it refuses, it refuses with a `config::Error`.
class Site {
public:
    /// What the workloads of one kind decide together, once each has been planned.
    class Joint {
    public:
        virtual ~Joint() = default;
        virtual void finish(Site& site) = 0;
    };

    Site(std::span<const WorkloadKeys> workloads, std::span<const TrafficClass> all_classes,
         const GroupSpace& all_groups, std::uint64_t seed, config::Document& source)
        : classes(all_classes), groups(all_groups), document(source), workloads_(workloads), seed_(seed) {}

    /// Calls `plan_one` for each workload.
    WorkloadPlan plan_all(const std::function<void()>& plan_one);

    /// The one that is being planned. A `Joint` turns back to each of its own.
    const WorkloadKeys& workload() const { return workloads_[index_]; }
    std::uint32_t index() const { return index_; }
    void turn_to(std::uint32_t index) { index_ = index; }
    /// The workload's own, so that adding another does not change it.
    std::uint64_t seed() const { return derive_seed(seed_, "workload." + workload().name); }

    /// An empty `key` means the table.
    [[noreturn]] void refuse(std::string_view key, std::string_view message) const;
    void warn(std::string_view key, std::string_view message) const;
    void check_message_count(double messages) const;
    void reads(const std::filesystem::path& file) { plan_.input_files.push_back(file); }

    void runs(std::shared_ptr<const ProgramJob> job) { plan_.programs.push_back(std::move(job)); }

    /// A daemon is host 0.
    void give(std::uint32_t host, Part part);
    void conclude_with(std::function<void(WorkloadReport&)> conclude) {
        plan_.conclusions[index_] = std::move(conclude);
    }
    std::span<const WorkloadPlan::Host> planned_hosts() const { return plan_.hosts; }

    template <std::derived_from<Joint> T>
    T& joint() {
        const auto [entry, is_new] = joint_indexes_.emplace(typeid(T), joints_.size());
        if (is_new) {
            joints_.push_back(std::make_unique<T>());
        }
        return static_cast<T&>(*joints_[entry->second]);
    }

    std::span<const TrafficClass> classes;
    const GroupSpace& groups;
    config::Document& document;

protected:
    WorkloadPlan plan_;

private:
    /// In order.cpp.
    void plan_order();

    std::span<const WorkloadKeys> workloads_;
    std::uint64_t seed_;
    std::uint32_t index_ = 0;
    std::vector<std::unique_ptr<Joint>> joints_;
    std::map<std::type_index, std::size_t> joint_indexes_;
};

/// Users know a host by its number, and the plan by its index.
class ScenarioSite : public Site {
public:
    ScenarioSite(Site site, std::span<const WorkloadHost> all_hosts, const WorkloadFabric& whole);

    std::uint32_t host_count() const { return static_cast<std::uint32_t>(hosts.size()); }
    std::uint32_t number_of(std::uint32_t host) const { return plan_.hosts[host].number; }
    /// A topology file may number its hosts with gaps. `host_count()` if there is no such host.
    std::uint32_t host_numbered(std::uint64_t number) const;
    /// Empty if there is none.
    std::string host_problem(std::uint64_t number, bool is_source) const;
    /// For the keys `from` and `to`.
    void check_pair(std::uint32_t from, std::uint32_t to) const;
    std::uint32_t gpus_per_server() const { return fabric.nvlink.gpus_per_server; }
    /// The hosts that can send.
    std::vector<std::uint32_t> sources() const;

    std::span<const WorkloadHost> hosts;
    const WorkloadFabric& fabric;
};

class DaemonSite : public Site {
public:
    DaemonSite(Site site, const PortSettings& own_port) : Site(std::move(site)), port(own_port) {
        plan_.hosts.resize(1);
    }

    bool is_own(const wire::IpAddress& address) const;
    /// Empty if the port can send to it.
    std::string_view destination_problem(const wire::IpAddress& to) const;
    /// For the key `to`.
    void check_destination(const wire::IpAddress& to) const;

    const PortSettings& port;
};

}  // namespace spindrift::apps::workload
