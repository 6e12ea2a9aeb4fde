// The nodes of a fabric and the links between them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "apps/topology/nvlink_settings.hpp"
#include "common/core/engine.hpp"
#include "common/core/units.hpp"
#include "common/driver/layout.hpp"

namespace spindrift::apps {

// Among the nodes, hosts come first. The leaves follow, and then each tier above them.

/// An index into `Topology::links`.
using LinkId = std::uint32_t;

struct LinkEnd {
    NodeId node = 0;
    PortId port = 0;
};

struct Link {
    /// `a` has the lower id, so a host is always at `a`.
    LinkEnd a;
    LinkEnd b;
    Rate rate;
    Duration delay;
    /// The share of frames lost in each direction, from a topology file.
    double loss = 0;
    /// Among the parallel links between the same two nodes, from 0.
    std::uint32_t index = 0;

    const LinkEnd& peer_of(NodeId node) const { return a.node == node ? b : a; }
};

struct TopologyNode {
    std::string name;
    /// The link at each port. A host has one. A switch's are ordered by the peer's id, so its hosts are
    /// first.
    std::vector<LinkId> links;
};

struct Topology {
    static constexpr std::uint32_t max_hosts = 65536;
    static constexpr std::uint32_t max_switches = 4096;
    static constexpr std::uint32_t max_links = 262144;
    static constexpr std::uint32_t max_ports = 16384;

    std::vector<TopologyNode> nodes;
    std::vector<Link> links;
    /// What users call each host, ascending. It is the host's id, unless a file numbers a switch before it.
    std::vector<std::uint32_t> host_numbers;
    /// The switches that have hosts.
    std::uint32_t leaf_count = 0;
    /// A host's second link has a host node of its own, with the same name and number: its twin. Twins follow
    /// all the other hosts. These are the hosts that they belong to, ascending.
    std::vector<NodeId> twin_owners;
    workload::NvLinkSettings nvlink;

    std::uint32_t host_count() const { return static_cast<std::uint32_t>(host_numbers.size()); }
    /// Without the twins.
    std::uint32_t machine_count() const {
        return host_count() - static_cast<std::uint32_t>(twin_owners.size());
    }
    std::uint32_t node_count() const { return static_cast<std::uint32_t>(nodes.size()); }
    std::uint32_t switch_count() const { return node_count() - host_count(); }

    bool is_host(NodeId node) const { return node < host_count(); }
    bool is_twin(NodeId node) const { return node >= machine_count() && is_host(node); }
    bool is_leaf(NodeId node) const { return !is_host(node) && node < host_count() + leaf_count; }
    /// The node called `leaf<index>`.
    NodeId leaf(std::uint32_t index) const { return host_count() + index; }

    const Link& link_at(NodeId node, PortId port) const { return links[nodes[node].links[port]]; }
    const Link& host_link(NodeId host) const { return link_at(host, 0); }
    NodeId leaf_of(NodeId host) const { return host_link(host).b.node; }

    std::optional<NodeId> twin_of(NodeId host) const;
    /// To a driver, a twin is port 1 of its owner.
    CableEnd plug_of(CableEnd end) const {
        return is_twin(end.node) ? CableEnd{twin_owners[end.node - machine_count()], 1} : end;
    }

    /// The host that a scenario or a flow file means by `number`.
    std::optional<NodeId> find_host(std::uint64_t number) const;

    /// Gives the id of its first node.
    NodeId add_tier(std::string_view name, std::uint64_t count);

    /// Sets `links`, and gives them their ports and indexes. Parallel links keep their order.
    void connect(std::vector<Link> unconnected);
};

}  // namespace spindrift::apps
