// Shares a scenario's workloads out among its hosts.
#include <map>
#include <numeric>

#include <fmt/core.h>

#include "apps/fabric/workloads.hpp"

namespace spindrift::apps {
namespace {

using rnic::workload::chunk_length;
using Group = std::vector<std::uint32_t>;

/// Everything that the planning of one workload needs.
struct Inputs {
    const ScenarioWorkload& workload;
    std::uint32_t index;
    std::span<const WorkloadHost> hosts;
    std::span<const TrafficClass> classes;
    /// The workload's own, so that adding another does not change it.
    std::uint64_t seed;
    config::Document& document;
    std::span<const MulticastGroup> declared_groups;
    FlowFileOrigin& origin;
};

class Planner : Inputs {
public:
    Planner(const Inputs& inputs, WorkloadPlan& plan) : Inputs(inputs), plan_(plan) {}

    void run() {
        check_class(workload, classes, document);
        if (hosts.size() < 2 || std::ranges::all_of(hosts, &WorkloadHost::is_attached)) {
            refuse("kind", "a workload needs two hosts, and one that is not attached");
        }
        std::visit([&](const auto& keys) { share_out(keys); }, workload.kind);
        for (auto& [source, flows] : flows_) {
            give(source, rnic::workload::FlowListSettings{std::move(flows), workload.verify,
                                                          !hosts[source].has_virtual_clock});
        }
    }

private:
    std::uint32_t host_count() const { return static_cast<std::uint32_t>(hosts.size()); }

    [[noreturn]] void refuse(std::string_view key, std::string_view message) const {
        document.error({"workload", workload.name, key}, message);
    }

    std::uint32_t number_of(std::uint32_t host) const { return plan_.hosts[host].number; }

    /// A topology file may number its hosts with gaps. `host_count()` if there is no such host.
    std::uint32_t host_numbered(std::uint64_t number) const {
        const auto found = std::ranges::lower_bound(plan_.hosts, number, {}, &WorkloadPlan::Host::number);
        const bool is_found = found != plan_.hosts.end() && found->number == number;
        return is_found ? static_cast<std::uint32_t>(found - plan_.hosts.begin()) : host_count();
    }

    /// Empty if there is none.
    std::string host_problem(std::uint64_t number, bool is_source) const {
        const std::uint32_t host = host_numbered(number);
        if (host == host_count()) {
            const std::uint32_t last = number_of(host_count() - 1);
            return number > number_of(0) && number < last
                       ? fmt::format("there is no host {}; that node is a switch", number)
                       : fmt::format("there is no host {}; the hosts are {} to {}", number, number_of(0),
                                     last);
        }
        return is_source && hosts[host].is_attached
                   ? fmt::format("host {} is an attached device, which can only be a destination", number)
                   : "";
    }

    void check_pair(std::uint32_t from, std::uint32_t to) const {
        if (const std::string problem = host_problem(from, true); !problem.empty()) {
            refuse("from", problem);
        }
        if (const std::string problem = host_problem(to, false); !problem.empty()) {
            refuse("to", problem);
        }
        if (from == to) {
            refuse("to", fmt::format("host {} is also in `from`, and cannot send to itself", to));
        }
    }

    void give(std::uint32_t host, rnic::workload::Settings::Kind kind) {
        plan_.hosts[host].settings.push_back(part_of(workload, std::move(kind)));
        plan_.hosts[host].workloads.push_back(index);
    }

    void add_flow(std::uint32_t from, std::uint32_t to, std::uint64_t bytes, Duration due = {},
                  Duration lifetime = {}) {
        flows_[from].push_back({hosts[to].address, due, bytes, lifetime});
    }

    Group sources() const {
        Group all;
        for (std::uint32_t host = 0; host < host_count(); ++host) {
            if (!hosts[host].is_attached) {
                all.push_back(host);
            }
        }
        return all;
    }

    void share_out(const StreamKeys& keys) {
        check_pair(keys.from, keys.to);
        rnic::workload::StreamSettings stream = keys.messages;
        stream.to = hosts[host_numbered(keys.to)].address;
        stream.verify = workload.verify;
        give(host_numbered(keys.from), stream);
    }

    void share_out(const FlowFileKeys& keys) {
        const auto host_in = [&](const config::TextLines& lines, std::size_t field, bool is_source) {
            const std::uint64_t host = lines.integer(field, is_source ? "the source" : "the destination");
            if (const std::string problem = host_problem(host, is_source); !problem.empty()) {
                lines.error(problem);
            }
            return host_numbered(host);
        };
        const FlowFile file = load_flows(workload, keys, host_in, classes, document);
        origin.add(file);
        for (const FlowFile::Flow& flow : file.flows) {
            add_flow(flow.source, flow.destination, flow.bytes, flow.due, flow.lifetime);
        }
    }

    void share_out(const PoissonKeys& keys) {
        rnic::workload::PoissonSettings poisson = load_poisson(workload, keys, document);
        std::vector<wire::IpAddress> addresses(hosts.size());
        std::ranges::transform(hosts, addresses.begin(), &WorkloadHost::address);
        poisson.peers = std::make_shared<const std::vector<wire::IpAddress>>(std::move(addresses));
        const double mean_bytes = poisson.sizes->mean();
        double flows_each_second = 0;
        for (const std::uint32_t host : sources()) {
            poisson.own_index = host;
            poisson.waits_for_peer = !hosts[host].has_virtual_clock;
            poisson.flows_per_second = flows_per_second(keys, mean_bytes, hosts[host].rate);
            poisson.seed = derive_seed(seed, std::to_string(host));
            flows_each_second += poisson.flows_per_second;
            give(host, poisson);
        }
        check_message_count(workload, flows_each_second * (keys.warmup + keys.duration).seconds(), document);
    }

    void share_out(const IncastKeys& keys) {
        Group senders = keys.from;
        if (senders.empty()) {
            senders = sources();
            for (std::uint32_t& sender : senders) {
                sender = number_of(sender);
            }
            std::erase(senders, keys.to);
        }
        if (senders.empty()) {
            refuse("to", "every other host is attached, so none can send");
        }
        for (const std::uint32_t sender : senders) {
            check_pair(sender, keys.to);
            add_flow(host_numbered(sender), host_numbered(keys.to), keys.size.count);
        }
    }

    /// Shuffles until no host is its own partner, which takes three tries on average.
    void share_out(const PermutationKeys& keys) {
        Group identity(hosts.size());
        std::iota(identity.begin(), identity.end(), 0);
        Group partners = identity;
        Random random{seed};
        while (!std::ranges::equal(partners, identity, std::not_equal_to{})) {
            for (std::size_t rest = partners.size(); rest > 1; --rest) {
                std::swap(partners[rest - 1], partners[random.below(rest)]);
            }
        }
        for (const std::uint32_t host : sources()) {
            add_flow(host, partners[host], keys.size.count);
        }
    }

    void share_out(const HostBroadcastKeys& keys) {
        if (const std::string problem = host_problem(keys.from, true); !problem.empty()) {
            refuse("from", problem);
        }
        const std::uint32_t root = host_numbered(keys.from);
        std::vector<wire::IpAddress> to;
        for (const std::uint32_t number : keys.to) {
            check_pair(keys.from, number);
            to.push_back(hosts[host_numbered(number)].address);
        }
        if (keys.members || (to.empty() && !keys.multicast)) {
            to = spread_around(root, keys.members.value_or(host_count()));
        }
        give(root, load_broadcast(workload, keys, {&hosts[root].address, 1}, std::move(to), declared_groups,
                                  document));
    }

    /// The other members, in ascending order.
    std::vector<wire::IpAddress> spread_around(std::uint32_t root, std::uint32_t members) const {
        if (members > host_count()) {
            refuse("members", fmt::format("expected at most {}, the number of hosts", host_count()));
        }
        Group others;
        for (std::uint64_t rank = 1; rank < members; ++rank) {
            others.push_back(
                static_cast<std::uint32_t>((root + rank * host_count() / members) % host_count()));
        }
        std::ranges::sort(others);
        std::vector<wire::IpAddress> addresses(others.size());
        std::ranges::transform(others, addresses.begin(),
                               [&](std::uint32_t host) { return hosts[host].address; });
        return addresses;
    }

    void share_out(const AllreduceKeys& keys) { share_rings(keys, 2); }
    void share_out(const AllgatherKeys& keys) { share_rings(keys, 1); }
    void share_out(const ReduceScatterKeys& keys) { share_rings(keys, 1); }

    void share_out(const AlltoallKeys& keys) {
        for (const Group& group : groups_of(keys, 1)) {
            const auto members = static_cast<std::uint32_t>(group.size());
            for (std::uint32_t rank = 0; rank < members; ++rank) {
                // Each begins with its neighbour, so that they do not all begin with the same host.
                for (std::uint32_t distance = 1; distance < members; ++distance) {
                    const std::uint32_t peer = (rank + distance) % members;
                    add_flow(group[rank], group[peer], chunk_length(keys.size, members, peer));
                }
            }
        }
    }

    void share_rings(const CollectiveKeys& keys, std::uint32_t laps) {
        for (const Group& group : groups_of(keys, laps)) {
            const auto members = static_cast<std::uint32_t>(group.size());
            for (std::uint32_t rank = 0; rank < members; ++rank) {
                give(group[rank], rnic::workload::RingSettings{
                                      .predecessor = hosts[group[(rank + members - 1) % members]].address,
                                      .successor = hosts[group[(rank + 1) % members]].address,
                                      .channel = index + 1,
                                      .members = members,
                                      .rank = rank,
                                      .steps = laps * (members - 1),
                                      .size = keys.size,
                                      .verify = workload.verify});
            }
        }
    }

    /// In each lap, a member sends as many messages as there are other members.
    std::vector<Group> groups_of(const CollectiveKeys& keys, std::uint32_t laps) const {
        if (keys.groups > hosts.size() / 2) {
            refuse("groups", fmt::format("a group needs two members, so {} hosts make at most {} groups",
                                         hosts.size(), hosts.size() / 2));
        }
        std::vector<Group> groups(keys.groups);
        const Group members = sources();
        for (const std::uint32_t host : members) {
            groups[number_of(host) % keys.groups].push_back(host);
        }
        if (members.size() < hosts.size()) {
            document.warning({"workload", workload.name}, "attached hosts are left out of its groups");
        }
        double messages = 0;
        for (const Group& group : groups) {
            check_group(keys, static_cast<std::uint32_t>(group.size()));
            messages += static_cast<double>(laps * group.size() * (group.size() - 1));
        }
        check_message_count(workload, messages, document);
        return groups;
    }

    void check_group(const CollectiveKeys& keys, std::uint32_t members) const {
        if (members < 2) {
            refuse("groups", "a group needs two members that are not attached");
        }
        // A step of a ring is one message, where a flow can be several.
        const Bytes most{std::holds_alternative<AlltoallKeys>(workload.kind) ? rnic::workload::max_flow_length
                                                                             : rnic::max_message_length};
        if (keys.size.count < members || chunk_length(keys.size, members, 0) > most.count) {
            refuse("size", fmt::format("it is cut into a chunk for each of {} members, and a chunk must have "
                                       "from 1 byte to {}",
                                       members, config::spell(most)));
        }
    }

    WorkloadPlan& plan_;
    /// By source.
    std::map<std::uint32_t, std::vector<rnic::workload::PlannedFlow>> flows_;
};

}  // namespace

WorkloadPlan plan_workloads(std::span<const ScenarioWorkload> workloads, std::span<const WorkloadHost> hosts,
                            std::span<const TrafficClass> classes, std::uint64_t seed,
                            config::Document& document, const GroupSpace& groups) {
    WorkloadPlan plan;
    for (const WorkloadHost& host : hosts) {
        const auto index = static_cast<std::uint32_t>(plan.hosts.size());
        plan.hosts.push_back({.address = host.address, .number = host.number.value_or(index)});
    }
    FlowFileOrigin origin;
    for (std::uint32_t index = 0; index < workloads.size(); ++index) {
        const ScenarioWorkload& workload = workloads[index];
        Planner{{workload, index, hosts, classes, derive_seed(seed, "workload." + workload.name), document,
                 groups.declared, origin},
                plan}
            .run();
    }
    for (WorkloadPlan::Host& host : plan.hosts) {
        for (std::size_t part = 0; part < host.settings.size(); ++part) {
            if (std::holds_alternative<FlowFileKeys>(workloads[host.workloads[part]].kind)) {
                origin.shift(host.settings[part]);
            }
        }
    }
    assign_group_addresses(plan, groups, document);
    return plan;
}

}  // namespace spindrift::apps
