// What the fabric's control plane tells each node.
#include <fmt/core.h>

#include "apps/scenario/plan.hpp"
#include "common/wire/path_tag.hpp"

namespace spindrift::apps {

std::uint32_t FabricPlan::mtu() const {
    // Headroom grows with the MTU, so it is only as large as the hosts need. A real one may use jumbo frames.
    constexpr std::uint32_t headers = 84;
    return attached_.empty() ? std::max(scenario_.rnic.path_mtu + headers + extension_length_, 576U)
                             : dpdk::default_mtu;
}

/// An engine sizes headroom from its rate and this delay. A link that a fault speeds up holds as much more
/// as a longer one would.
LinkProperties FabricPlan::link_properties(LinkId link) const {
    const Cable& cable = cables_[link];
    const std::uint64_t fastest = rates_of(cable).second.bits_per_second;
    const auto factor = static_cast<std::int64_t>((fastest - 1) / cable.rate.bits_per_second + 1);
    // A duplicate takes no time on the link, so each such fault can double what arrives after a pause. A
    // delay lengthens the round trip, and a long one would need more buffer than any switch has.
    constexpr Duration longest_covered_delay = microseconds(100);
    std::int64_t doublings = 0;
    Duration added;
    for (const std::vector<Fault>* faults : {&cable.a_to_b, &cable.b_to_a}) {
        std::int64_t duplicates = 0;
        for (const Fault& fault : *faults) {
            duplicates += std::holds_alternative<Duplicate>(fault.effect) ? 1 : 0;
            if (const auto* delay = std::get_if<Delay>(&fault.effect);
                delay != nullptr && delay->by <= longest_covered_delay) {
                added += delay->by;
            }
        }
        doublings = std::clamp<std::int64_t>(duplicates, doublings, 4);
    }
    return {.delay = (cable.delay + added / 2) * (factor << doublings)};
}

/// A host sends everything to its gateway, so it never has to ask for a MAC.
rnic::PortSettings FabricPlan::host_port(NodeId host) const {
    const Link& link = topology_.host_link(host);
    const wire::IpAddress& gateway = addresses_.address(link.b.node).address;
    return {.mac = AddressPlan::mac(host),
            .addresses = {{host_addresses_[host].address, 32}},
            .gateways = {gateway},
            .rate = link.rate,
            .mtu = mtu(),
            .neighbours = {{gateway, AddressPlan::mac(link.b.node)}},
            .link = link_properties(topology_.nodes[host].links[0])};
}

workload::HostSettings FabricPlan::host_settings(NodeId host) const {
    workload::HostSettings settings{
        .rnic = scenario_.rnic,
        .port = host_port(host),
        .classes = scenario_.classes,
        .workloads = workloads_.hosts[host].settings,
        .memberships = memberships_.contains(host) ? memberships_.at(host) : std::vector<GroupMember>{},
        .records_arrivals = true,
        .changes = scenario_.changes,
        .nvlink = topology_.nvlink,
        .second_addresses = second_addresses_,
        // Half of any run of hosts begin with each port, and so do half of every second or fourth.
        .first_turn = static_cast<std::size_t>(std::popcount(host))};
    if (const auto twin = topology_.twin_of(host)) {
        settings.second_port = host_port(*twin);
    }
    const std::uint32_t gpus = topology_.nvlink.gpus_per_server;
    for (NodeId gpu = host / gpus * gpus;
         gpus > 1 && gpu / gpus == host / gpus && gpu < topology_.machine_count(); ++gpu) {
        settings.server.push_back(host_addresses_[gpu].address);
    }
    return settings;
}

/// A real machine expects a subnet with ARP. Emulated hosts are simply routed to.
bool FabricPlan::is_bridged(NodeId leaf) const {
    return std::ranges::any_of(attached_, [&](NodeId host) { return topology_.leaf_of(host) == leaf; });
}

switching::Settings FabricPlan::switch_settings(NodeId node) const {
    switching::Settings settings = scenario_.switches;
    settings.seed = derive_seed(scenario_.seed, topology_.nodes[node].name);
    settings.mac = AddressPlan::mac(node);
    settings.classes = scenario_.classes;
    for (std::size_t index = 0; index < scenario_.classes.size(); ++index) {
        scenario_.class_options[index].apply(scenario_.classes[index].dscp, settings);
    }
    const bool bridges = is_bridged(node);
    const std::uint32_t tag_length =
        settings.any_balancer(&switching::BalancerKind::tags) ? sizeof(wire::PathTag) : 0;
    for (std::size_t index = 0; index < topology_.nodes[node].links.size(); ++index) {
        const auto id = static_cast<PortId>(index);
        const Link& link = topology_.link_at(node, id);
        const NodeId peer = link.peer_of(node).node;
        switching::PortSettings& port = settings.ports.emplace_back();
        port.name = port_name(node, id);
        port.role = topology_.is_host(peer) ? switching::PortRole::host : switching::PortRole::fabric;
        port.rate = link.rate;
        port.mtu = mtu() + (topology_.is_host(peer) || !attached_.empty() ? 0 : tag_length);
        port.is_uplink = is_uplink(node, peer);
        port.floods_datagrams = is_in_flood_tree_[topology_.nodes[node].links[id]];
        port.link = link_properties(topology_.nodes[node].links[id]);
        if (!bridges || !topology_.is_host(peer)) {
            port.peer_mac = AddressPlan::mac(peer);
        } else if (!attachment_of(peer)) {
            settings.neighbours.push_back({host_addresses_[peer].address, AddressPlan::mac(peer), id});
        }
    }
    for (const Subnet& subnet : std::span{subnets_}.first(bridges ? subnets_.size() : 0)) {
        if (subnet.leaf == node) {
            settings.gateways.push_back(subnet.gateway);
        }
    }
    if (const auto found = declared_.find(node); found != declared_.end()) {
        settings.groups = found->second;
    }
    return settings;
}

std::vector<switching::Route> FabricPlan::routes(NodeId node, const Routing& routing) const {
    std::vector<switching::Route> routes;
    // An attachment's subnet could straddle the end of a run.
    const bool makes_runs = subnets_.size() == topology_.leaf_count;
    for (std::uint32_t index = 0, count = 0; index < subnets_.size(); index += count) {
        const auto& [leaf, gateway, run] = subnets_[index];
        count = makes_runs ? std::min(run, routing.end_of_alike(node, leaf) - leaf) : 1;
        switching::Route route{{gateway.network(), gateway.length}, routing.ports(node, leaf), count};
        // An attachment can give its leaf a second gateway address in one subnet.
        if (leaf == node || (index >= topology_.leaf_count &&
                             std::ranges::count(routes, route.prefix, &switching::Route::prefix) > 0)) {
            continue;
        }
        if (makes_runs && !routes.empty() && routes.back().ports == route.ports &&
            routes.back().prefix_at(routes.back().count) == route.prefix) {
            routes.back().count += count;
        } else {
            routes.push_back(std::move(route));
        }
    }
    for (const LinkId id : topology_.nodes[node].links) {
        if (const Link& link = topology_.links[id]; topology_.is_host(link.a.node) && !is_bridged(node)) {
            routes.push_back({{host_addresses_[link.a.node].address, 32}, {link.b.port}});
        }
    }
    return routes;
}

std::string FabricPlan::port_name(NodeId node, PortId port) const {
    const Link& link = topology_.link_at(node, port);
    const std::string& peer = topology_.nodes[link.peer_of(node).node].name;
    const bool has_next = port + 1U < topology_.nodes[node].links.size();
    const bool is_parallel = link.index > 0 || (has_next && topology_.link_at(node, port + 1).index > 0);
    return is_parallel ? fmt::format("{}.{}", peer, link.index) : peer;
}

std::vector<std::string> FabricPlan::address_lines() const {
    std::vector<std::string> lines;
    lines.reserve(subnets_.size() + topology_.host_count());
    for (const auto& [leaf, gateway, run] : subnets_) {
        lines.push_back(fmt::format("{}: gateway {} at {}", topology_.nodes[leaf].name, to_string(gateway),
                                    to_string(AddressPlan::mac(leaf))));
    }
    for (NodeId host = 0; host < topology_.host_count(); ++host) {
        lines.push_back(
            fmt::format("{}: {} below {}, {}", topology_.nodes[host].name, to_string(host_addresses_[host]),
                        topology_.nodes[topology_.leaf_of(host)].name,
                        attachment_of(host) ? "attached" : "at " + to_string(AddressPlan::mac(host))));
    }
    return lines;
}

}  // namespace spindrift::apps
