// Works out the tree of each declared multicast group, and every node's part in it.
#include <fmt/core.h>

#include "apps/scenario/plan.hpp"

namespace spindrift::apps {
namespace {

/// The fabric ports of each switch on it.
using Tree = std::map<NodeId, std::vector<PortId>>;

class TreePlanner {
public:
    explicit TreePlanner(const Topology& topology)
        : topology_(topology), routing_(topology), uses_(topology.links.size()) {}

    /// Adds a shortest path from `root` to `leaf`.
    void extend(Tree& tree, NodeId root, NodeId leaf) {
        std::vector<LinkId> branch;
        for (NodeId node = root; node != leaf;) {
            const LinkId link = topology_.nodes[node].links[next_port(tree, node, leaf)];
            branch.push_back(link);
            node = topology_.links[link].peer_of(node).node;
            // A second way to a switch of the tree would close a loop, so the branch begins at the last one.
            if (tree.contains(node)) {
                branch.clear();
            }
        }
        for (const LinkId id : branch) {
            const Link& link = topology_.links[id];
            tree[link.a.node].push_back(link.a.port);
            tree[link.b.node].push_back(link.b.port);
            ++uses_[id];
        }
    }

private:
    PortId next_port(const Tree& tree, NodeId node, NodeId leaf) const {
        const auto own = tree.find(node);
        return std::ranges::min(routing_.ports(node, leaf), {}, [&](PortId port) {
            const bool is_new = own == tree.end() || std::ranges::count(own->second, port) == 0;
            return std::pair{is_new, uses_[topology_.nodes[node].links[port]]};
        });
    }

    const Topology& topology_;
    Routing routing_;
    /// The trees on each link.
    std::vector<std::uint32_t> uses_;
};

/// The group's first member, which has the first turn. At a leaf also its own members, and one for each other
/// leaf, which is all that a new tree needs.
std::vector<GroupMember> members_known_to(NodeId node, NodeId root,
                                          const std::map<NodeId, std::vector<GroupMember>>& below) {
    std::vector<GroupMember> known{below.at(root).front()};
    if (!below.contains(node)) {
        return known;
    }
    for (const auto& [leaf, members] : below) {
        known.insert(known.end(), members.begin() + (leaf == root ? 1 : 0),
                     leaf == node ? members.end() : members.begin() + 1);
    }
    return known;
}

}  // namespace

NodeId FabricPlan::host_of(const Scenario::Member& member, const std::string& group,
                           const config::Document& document) const {
    const Scenario::HostName name = member.host ? *member.host : *member.address;
    if (const auto* number = std::get_if<std::uint32_t>(&name)) {
        if (const auto host = topology_.find_host(*number)) {
            return *host;
        }
        document.error({"multicast", group, "members"}, fmt::format("there is no host {}", *number));
    }
    const auto& address = std::get<wire::IpAddress>(name);
    const auto found = std::ranges::find(host_addresses_, address, &wire::IpPrefix::address);
    if (found == host_addresses_.end()) {
        document.error({"multicast", group, "members"},
                       fmt::format("no host has the address {}; give the host's number", to_string(address)));
    }
    return static_cast<NodeId>(found - host_addresses_.begin());
}

void FabricPlan::plan_groups(const config::Document& document) {
    if (scenario_.groups.empty()) {
        return;
    }
    TreePlanner planner{topology_};
    const std::vector<wire::IpAddress> gateways = group_space().gateways;
    for (const Scenario::Group& keys : scenario_.groups) {
        if (std::ranges::count(host_addresses_, keys.address, &wire::IpPrefix::address) > 0 ||
            std::ranges::count(gateways, keys.address) > 0) {
            document.error({"multicast", keys.name, "address"}, "this is the address of a host or of a leaf");
        }
        const MulticastGroup empty{keys.name, keys.address, keys.psn};
        MulticastGroup& group = groups_.emplace_back(empty);
        const NodeId root = topology_.leaf_of(host_of(keys.listed.front(), keys.name, document));
        Tree tree{{root, {}}};
        std::map<NodeId, std::vector<GroupMember>> below;
        for (const Scenario::Member& listed : keys.listed) {
            const NodeId host = host_of(listed, keys.name, document);
            GroupMember& member = group.members.emplace_back(listed.queue_pair);
            member.address = host_addresses_[host].address;
            if (!attachment_of(host)) {
                switching::check_own_member(group, member, document);
            }
            memberships_[host].push_back(member);
            below[topology_.leaf_of(host)].push_back(member);
            planner.extend(tree, root, topology_.leaf_of(host));
        }
        for (auto& [node, ports] : tree) {
            std::ranges::sort(ports);
            std::vector<switching::DeclaredGroup>& declared = declared_[node];
            declared.push_back({empty, std::move(ports), below.contains(node)});
            declared.back().members = members_known_to(node, root, below);
            if (declared.size() > scenario_.switches.cepheus.max_groups) {
                document.error(
                    {"multicast", keys.name},
                    fmt::format("at {} this group is beyond switch.cepheus.max_groups, which is {}",
                                topology_.nodes[node].name, scenario_.switches.cepheus.max_groups));
            }
        }
    }
    switching::check_declared(groups_, document);
}

GroupSpace FabricPlan::group_space() const {
    GroupSpace space{groups_, scenario_.switches.cepheus.prefixes};
    for (const Subnet& subnet : subnets_) {
        space.gateways.push_back(subnet.gateway.address);
    }
    return space;
}

}  // namespace spindrift::apps
