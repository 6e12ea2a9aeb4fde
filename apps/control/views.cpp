#include "apps/control/views.hpp"

#include <set>

#include "rnic_emu/device/device.hpp"

namespace spindrift::apps {
namespace {

using Subject = NodeView::Subject;

Cell count(std::uint64_t value) {
    return value;
}

Cell gbps_or_none(const std::optional<Rate>& rate) {
    return rate ? Cell{rate->gbps()} : Cell{};
}

void with_device(const Subject& subject, const LiveNode::Host& host,
                 const std::function<void(rnic::Device&)>& use) {
    subject.plant.driver().call(host.node, [&](Time) { use(host.engine->device()); });
}

/// Of each shard.
std::vector<switching::Tables> tables_of(const Subject& subject) {
    std::vector<switching::Tables> tables;
    for (const LiveNode::Shard& shard : subject.node.shards) {
        subject.plant.driver().call(shard.node,
                                    [&](Time now) { tables.push_back(shard.engine->tables(now)); });
    }
    return tables;
}

/// A few at a time, so that the lcore goes on forwarding in between.
std::vector<std::pair<rnic::Qpn, rnic::QpStatus>> qps_of(const Subject& subject) {
    constexpr std::size_t at_once = 512;
    std::vector<std::pair<rnic::Qpn, rnic::QpStatus>> qps;
    for (const LiveNode::Host& host : subject.node.hosts) {
        std::vector<rnic::Qpn> qpns;
        with_device(subject, host, [&](const rnic::Device& device) { qpns = device.qpns(); });
        qps.reserve(qps.size() + qpns.size());
        for (std::size_t first = 0; first < qpns.size(); first += at_once) {
            with_device(subject, host, [&](const rnic::Device& device) {
                for (const rnic::Qpn qpn :
                     std::span{qpns}.subspan(first, std::min(at_once, qpns.size() - first))) {
                    if (const auto status = device.query_qp(qpn)) {
                        qps.emplace_back(qpn, *status);
                    }
                }
            });
        }
    }
    return qps;
}

std::vector<rnic::TenantSettings> tenants_of(const Subject& subject) {
    std::vector<rnic::TenantSettings> tenants;
    if (!subject.node.hosts.empty()) {
        with_device(subject, subject.node.hosts.front(), [&](const rnic::Device& device) {
            tenants.assign(device.tenants().all().begin(), device.tenants().all().end());
        });
    }
    return tenants;
}

Cell port_name(const Subject& subject, PortId port) {
    return port < subject.node.ports.size() ? Cell{subject.node.ports[port].name} : Cell{};
}

void fill_nodes(const Subject& subject) {
    subject.add(
        {std::string{subject.node.hosts.empty() ? "switch" : "rnic"}, count(subject.node.ports.size())});
}

void fill_ports(const Subject& subject) {
    const NodeReading& reading = subject.reading;
    for (std::size_t port = 0; port < reading.ports.size(); ++port) {
        const switching::PortCounters counters = reading.port_counters(port);
        subject.add({reading.ports[port].name, std::string{reading.links[port].is_up ? "up" : "down"},
                     gbps_or_none(reading.links[port].rate), counters.rx_packets, counters.rx_bytes,
                     counters.tx_packets, counters.tx_bytes, reading.queued_bytes(port),
                     counters.pause_frames, counters.paused_ns, counters.ecn_marked, reading.port_drops(port),
                     (reading.taken - Time{}).seconds()});
    }
}

void fill_queues(const Subject& subject) {
    const NodeReading& reading = subject.reading;
    for (std::size_t port = 0; reading.switch_snapshot && port < reading.ports.size(); ++port) {
        for (std::size_t priority = 0; priority < wire::priority_count; ++priority) {
            const switching::QueueCounters& queue = reading.switch_snapshot->ports[port].priorities[priority];
            if (queue.tx_packets + queue.peak_bytes + queue.peak_ingress_bytes + queue.buffer_full +
                    queue.paused_ns >
                0) {
                subject.add({reading.ports[port].name, count(priority), queue.queued_bytes, queue.peak_bytes,
                             queue.tx_packets, queue.ecn_marked, queue.buffer_full, queue.peak_ingress_bytes,
                             queue.pause_threshold_bytes, queue.pause_frames, queue.paused_ns});
            }
        }
    }
}

void fill_counters(const Subject& subject) {
    const NodeReading& reading = subject.reading;
    for (const Count& counter : reading.counters()) {
        subject.add({std::string{counter.name}, counter.value});
    }
    for (const Count& counter : reading.drops()) {
        subject.add({"drops." + std::string{counter.name}, counter.value});
    }
}

void fill_drops(const Subject& subject) {
    for (const Count& counter : subject.reading.drops()) {
        if (counter.value > 0) {
            subject.add({std::string{counter.name}, counter.value});
        }
    }
}

void fill_xstats(const Subject& subject) {
    for (const PortResult& port : subject.reading.ports) {
        for (const NicReading nic = port.nic.value_or(NicReading{}); const auto& [name, value] : nic.xstats) {
            subject.add({port.name, name, value});
        }
    }
}

void fill_routes(const Subject& subject) {
    using Names = std::vector<std::string>;
    const NodeReading& reading = subject.reading;
    const auto add = [&](const wire::IpPrefix& prefix, const Cell& gateway, std::span<const PortId> ports) {
        Names all;
        Names live;
        for (const PortId port : ports) {
            all.push_back(subject.node.ports[port].name);
            if (reading.links[port].is_up) {
                live.push_back(all.back());
            }
        }
        subject.add({to_string(wire::IpPrefix{prefix.network(), prefix.length}), gateway, all, live});
    };
    if (subject.node.hosts.empty()) {
        for (const switching::Route& route : subject.plant.routes(subject.index)) {
            for (std::uint32_t index = 0; index < route.count; ++index) {
                add(route.prefix_at(index), {}, route.ports);
            }
        }
        return;
    }
    for (std::size_t index = 0; index < subject.node.ports.size(); ++index) {
        rnic::PortSettings port;
        with_device(subject, *std::ranges::find(subject.node.hosts, index, &LiveNode::Host::port),
                    [&](const rnic::Device& device) { port = device.port().settings(); });
        const std::array own_port{static_cast<PortId>(index)};
        for (const wire::IpPrefix& own : port.addresses) {
            add(own, {}, own_port);
        }
        for (const wire::IpAddress& gateway : port.gateways) {
            add({gateway, 0}, to_string(gateway), own_port);
        }
    }
}

void fill_neighbours(const Subject& subject) {
    const auto add = [&](const KnownNeighbour& neighbour, const Cell& port) {
        subject.add({to_string(neighbour.address),
                     neighbour.link ? Cell{to_string(neighbour.link->mac)} : Cell{},
                     neighbour.link && neighbour.link->vlan != 0 ? count(neighbour.link->vlan) : Cell{}, port,
                     neighbour.is_static});
    };
    std::set<std::pair<std::size_t, wire::IpAddress>> listed;
    for (const LiveNode::Host& host : subject.node.hosts) {
        std::vector<KnownNeighbour> own;
        with_device(subject, host,
                    [&](const rnic::Device& device) { own = device.port().interface().neighbours().list(); });
        for (const KnownNeighbour& neighbour : own) {
            if (listed.emplace(host.port, neighbour.address).second) {
                add(neighbour, subject.node.ports[host.port].name);
            }
        }
    }
    for (const switching::Tables& tables : tables_of(subject)) {
        for (const auto& [neighbour, port] : tables.neighbours) {
            add(neighbour, port_name(subject, port));
        }
    }
}

void fill_groups(const Subject& subject) {
    for (const switching::Tables& tables : tables_of(subject)) {
        for (const switching::Tables::Group& group : tables.groups) {
            std::vector<std::string> members;
            std::vector<std::string> links;
            members.reserve(group.members.size());
            links.reserve(group.links.size());
            for (const auto& [address, qpn] : group.members) {
                members.push_back(to_string(address) + '#' + std::to_string(qpn));
            }
            for (const PortId port : group.links) {
                links.push_back(subject.node.ports[port].name);
            }
            subject.add(
                {to_string(group.address), group.is_declared, members, links, group.unacknowledged_packets});
        }
    }
}

void fill_qps(const Subject& subject) {
    constexpr std::array<std::string_view, 5> states{"reset", "init", "rtr", "rts", "error"};
    constexpr std::array<std::string_view, 4> services{"rc", "xrc", "uc", "ud"};
    const auto qps = qps_of(subject);
    const std::vector<rnic::TenantSettings> tenants = tenants_of(subject);
    for (const auto& [qpn, qp] : qps) {
        const bool is_datagram = qp.service == rnic::Service::unreliable_datagram;
        const bool has_peer = !is_datagram && !qp.peer.is_unspecified();
        subject.add({QpNumber{qpn}, qp.owner != 0 ? count(qp.owner) : Cell{},
                     std::string{services[static_cast<std::size_t>(qp.service)]},
                     std::string{states[static_cast<std::size_t>(qp.state)]},
                     has_peer ? Cell{to_string(qp.peer)} : Cell{},
                     has_peer ? Cell{QpNumber{qp.remote_qpn}} : Cell{},
                     tenants[static_cast<std::size_t>(qp.share.tenant)].name, count(qp.share.weight),
                     count(qp.outstanding_sends), qp.acknowledged_bytes, qp.resent_packets,
                     qp.failure ? Cell{std::string{name(qp.failure->status)}} : Cell{}});
    }
}

void fill_tenants(const Subject& subject) {
    const auto qps = qps_of(subject);
    const std::vector<rnic::TenantSettings> tenants = tenants_of(subject);
    std::vector<std::array<std::uint64_t, 2>> sums(tenants.size());
    for (const auto& [qpn, qp] : qps) {
        auto& [qp_count, bytes] = sums[static_cast<std::size_t>(qp.share.tenant)];
        ++qp_count;
        bytes += qp.acknowledged_bytes;
    }
    for (std::size_t index = 0; index < tenants.size(); ++index) {
        subject.add({tenants[index].name, count(tenants[index].weight),
                     gbps_or_none(tenants[index].rate_limit), sums[index][0], sums[index][1]});
    }
}

}  // namespace

std::span<const NodeView> node_views() {
    static const std::array<NodeView, 11> all{{
        {"nodes", {"kind", "ports"}, fill_nodes},
        {"ports",
         {"port", "link", "gbps", "rx_packets", "rx_bytes", "tx_packets", "tx_bytes", "queued_bytes",
          "pause_frames", "paused_ns", "ecn_marked", "drops", "time_s"},
         fill_ports},
        {"queues",
         {"port", "priority", "queued_bytes", "peak_bytes", "tx_packets", "ecn_marked", "buffer_full",
          "peak_ingress_bytes", "pause_threshold_bytes", "pause_frames", "paused_ns"},
         fill_queues},
        {"routes", {"prefix", "gateway", "ports", "live_ports"}, fill_routes},
        {"neighbours", {"address", "mac", "vlan", "port", "static"}, fill_neighbours},
        {"groups", {"address", "declared", "members", "links", "unacknowledged_packets"}, fill_groups},
        {"qps",
         {"qpn", "pid", "type", "state", "peer", "peer_qpn", "tenant", "weight", "outstanding",
          "acknowledged_bytes", "resent_packets", "failure"},
         fill_qps},
        {"tenants", {"tenant", "weight", "rate_limit_gbps", "qps", "acknowledged_bytes"}, fill_tenants},
        {"counters", {"counter", "value"}, fill_counters},
        {"drops", {"reason", "frames"}, fill_drops},
        {"xstats", {"port", "counter", "value"}, fill_xstats},
    }};
    return all;
}

View lcore_view(Driver& driver) {
    View view{{"lcore", "busy_s", "time_s"}};
    for (const LcoreReading& lcore : driver.read_lcores()) {
        view.rows.push_back(
            {count(view.rows.size()), lcore.busy.seconds(), (lcore.taken - Time{}).seconds()});
    }
    return view;
}

}  // namespace spindrift::apps
