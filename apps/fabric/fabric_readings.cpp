// What a fabric shows of itself while it runs, and its results at the end.
#include <set>

#include "apps/fabric/fabric.hpp"
#include "apps/host/verbs_access.hpp"
#include "apps/programs/programs.hpp"
#include "apps/topology/ideal_time.hpp"
#include "rnic_emu/device/device.hpp"

namespace spindrift::apps {
namespace {

IdealMessage::Op ideal_op(rnic::Operation operation) {
    if (operation == rnic::Operation::write) {
        return IdealMessage::Op::write;
    }
    return operation == rnic::Operation::read ? IdealMessage::Op::read : IdealMessage::Op::send;
}

/// For the whole fabric, and for the first few that cuts make of it: a detour can be the faster way.
std::vector<IdealTime> ideal_times(const FabricPlan& plan, std::span<const Cable> cables) {
    constexpr std::size_t most = 16;
    std::set<std::vector<LinkId>> outages{std::vector<LinkId>{}};
    for (const auto& [time, down] : route_changes(plan, cables)) {
        if (outages.size() < most) {
            outages.insert(down);
        }
    }
    std::vector<IdealTime> ideals;
    for (const std::vector<LinkId>& down : outages) {
        Topology topology = plan.at_best_rates();
        for (const LinkId link : down) {
            topology.links[link].rate = {};
        }
        ideals.emplace_back(topology,
                            IdealFraming{plan.scenario().rnic.path_mtu, plan.scenario().rnic.ack_every});
    }
    return ideals;
}

Duration least_time(std::span<const IdealTime> ideals, NodeId from, NodeId to, const IdealMessage& message,
                    bool is_one_way) {
    Duration least{INT64_MAX};
    for (const IdealTime& ideal : ideals) {
        if (ideal.has_path(from, to)) {
            least =
                std::min(least, is_one_way ? ideal.one_way(from, to, message) : ideal.fct(from, to, message));
        }
    }
    return least;
}

}  // namespace

std::vector<workload::Progress> Fabric::progress() {
    std::vector<workload::Progress> totals(plan_.scenario().workloads.size());
    std::vector<std::vector<workload::Progress>> parts(topology_.host_count());
    driver_->read_each(senders_, [&](NodeId host, Time) {
        parts[host].resize(plan_.workloads().hosts[host].workloads.size());
        for (std::size_t part = 0; part < parts[host].size(); ++part) {
            parts[host][part] = hosts_[host]->progress(part);
        }
    });
    for (const NodeId host : senders_) {
        for (std::size_t part = 0; part < parts[host].size(); ++part) {
            totals[plan_.workloads().hosts[host].workloads[part]].add(parts[host][part]);
        }
    }
    return totals;
}

void Fabric::sample_shares(ShareSeries& shares) {
    driver_->call_each(senders_, [&](NodeId host, Time) {
        const std::vector<std::uint32_t>& parts = plan_.workloads().hosts[host].workloads;
        for (std::size_t part = 0; part < parts.size(); ++part) {
            shares.add(parts[part], *hosts_[host], part);
        }
    });
    shares.end_sample(now());
}

void Fabric::visit_results(const std::function<void(const workload::Result&)>& visit) {
    std::vector<workload::Result> results;
    driver_->call_each(senders_, [&](NodeId host, Time) {
        std::ranges::move(hosts_[host]->snapshot(workload::Detail::totals).workloads,
                          std::back_inserter(results));
    });
    std::ranges::for_each(results, visit);
}

template <typename Probe>
void Fabric::probe_each_port(auto probe, const std::function<void(NodeId, PortId, const Probe&)>& visit) {
    std::vector<std::size_t> firsts{0};
    for (const TopologyNode& node : topology_.nodes) {
        firsts.push_back(firsts.back() + node.links.size());
    }
    std::vector<Probe> probes(firsts.back());
    driver_->read_each(emulated_, [&](NodeId node, Time now) {
        for (std::size_t index = firsts[node]; index < firsts[node + 1]; ++index) {
            probes[index] = probe(node, static_cast<PortId>(index - firsts[node]), now);
        }
        if (const auto twin = topology_.twin_of(node)) {
            probes[firsts[*twin]] = probe(node, 1, now);
        }
    });
    for (NodeId node = 0; node < topology_.node_count(); ++node) {
        for (std::size_t index = firsts[node]; index < firsts[node + 1] && !plan_.attachment_of(node);
             ++index) {
            visit(node, static_cast<PortId>(index - firsts[node]), probes[index]);
        }
    }
}

void Fabric::probe_ports(const std::function<void(NodeId, PortId, const switching::PortProbe&)>& visit) {
    const auto probe = [&](NodeId node, PortId port, Time now) {
        return topology_.is_host(node)
                   ? switching::PortProbe{.paused = host(node).device(port).time_paused(now)}
                   : shard(node).probe(now, port);
    };
    probe_each_port(probe, visit);
}

void Fabric::probe_priorities(const std::function<void(NodeId, PortId, const PriorityProbe&)>& visit) {
    const auto probe = [&](NodeId node, PortId port, Time now) {
        return topology_.is_host(node) ? host(node).device(port).probe_priorities(now)
                                       : shard(node).probe_priorities(now, port);
    };
    probe_each_port(probe, visit);
}

void Fabric::visit_devices(const std::function<void(const rnic::Device&)>& visit) {
    driver_->call_each(std::span{emulated_}.first(emulated_.size() - topology_.switch_count()),
                       [&](NodeId node, Time) {
                           visit(host(node).device(0));
                           if (topology_.twin_of(node)) {
                               visit(host(node).device(1));
                           }
                       });
}

rnic::Counters Fabric::rnic_counters() {
    rnic::Counters total;
    visit_devices([&](const rnic::Device& device) { merge_counters(total, device.counters()); });
    return total;
}

bool Fabric::has_work_in_flight() {
    bool has_work = false;
    visit_devices([&](const rnic::Device& device) { has_work = has_work || device.awaits_answer(); });
    driver_->call_each(std::span{emulated_}.last(topology_.switch_count()),
                       [&](NodeId node, Time) { has_work = has_work || shard(node).held_packets() > 0; });
    return has_work;
}

NodeResult Fabric::collect(NodeId node) {
    NodeResult result{.name = topology_.nodes[node].name};
    const auto add_port = [&](NodeId own, PortId id) {
        DeviceCounters counters = driver_->counters(topology_.plug_of({own, id}));
        // Every injected loss is to be in `switch.drops.fault`, so a leaf also answers for those at its
        // hosts.
        if (const NodeId peer = topology_.link_at(own, id).peer_of(own).node; topology_.is_host(own)) {
            counters.fault_drops = 0;
        } else if (topology_.is_host(peer) && !plan_.attachment_of(peer)) {
            counters.fault_drops += driver_->counters(topology_.plug_of({peer, 0})).fault_drops;
        }
        result.ports.push_back({plan_.port_name(own, id), plan_.mtu(), counters});
    };
    for (std::size_t port = 0; port < topology_.nodes[node].links.size(); ++port) {
        add_port(node, static_cast<PortId>(port));
    }
    if (const auto twin = topology_.twin_of(node)) {
        add_port(*twin, 0);
    }
    if (topology_.is_host(node)) {
        result.rnic_snapshot = hosts_[node]->snapshot();
    } else {
        // It counts its time paused up to the last time that it was told.
        switches_[node - topology_.host_count()]->advance(now());
        result.switch_snapshot = switches_[node - topology_.host_count()]->snapshot();
        // Only a fault takes a link down, unless a real device is on it.
        if (plan_.scenario().attachments.empty()) {
            result.blame_faults_for_link_drops();
        }
    }
    return result;
}

Summary Fabric::finish() {
    const Scenario& scenario = plan_.scenario();
    driver_->stop();
    Summary summary{.clock = plan_.clock(), .seed = scenario.seed, .elapsed = now() - Time{}};
    summary.nodes.reserve(topology_.node_count());
    std::vector<const workload::HostResults*> snapshots(topology_.host_count());
    for (const NodeId node : emulated_) {
        if (const NodeResult& result = summary.nodes.emplace_back(collect(node)); result.rnic_snapshot) {
            snapshots[node] = &*result.rnic_snapshot;
        }
    }
    const std::vector<IdealTime> ideals = ideal_times(plan_, cables_);
    summary.workloads = merge_results(
        scenario.workloads, plan_.workloads(), snapshots,
        [&](NodeId from, NodeId to, std::uint64_t bytes, rnic::Operation operation, bool has_immediate,
            bool is_one_way) {
            const IdealMessage message{ideal_op(operation), bytes, has_immediate};
            const NodeId second_from = topology_.twin_of(from).value_or(from);
            const NodeId second_to = topology_.twin_of(to).value_or(to);
            const Duration first = least_time(ideals, from, to, message, is_one_way);
            return second_from == from && second_to == to
                       ? first
                       : std::min(first, least_time(ideals, second_from, second_to, message, is_one_way));
        });
    summary.tenants = tenant_reports(Tenancy::of(scenario.rnic, scenario.workloads), summary.workloads);
    // The virtual clock's run is judged at its samples, and so goes on a little past its last message.
    if (plan_.clock() != Clock::live && summary.ok() && !summary.is_partial()) {
        summary.elapsed = {};
        for (const WorkloadReport& workload : summary.workloads) {
            summary.elapsed = std::max(summary.elapsed, workload.totals.last_completion - Time{});
        }
    }
    programs_.reset();
    verbs_.clear();
    hosts_.clear();
    switches_.clear();
    summary.nodes.back().mbufs_leaked = driver_->close();
    return summary;
}

}  // namespace spindrift::apps
