#include "switch/config/validate.hpp"

#include <map>
#include <set>
#include <stdexcept>

#include "common/net/priority_arbiter.hpp"
#include "common/wire/icmp.hpp"
#include "switch/buffer/plan.hpp"

namespace spindrift::switching {
namespace {

using wire::IpAddress;
using wire::IpPrefix;
using Subnet = std::pair<IpAddress, std::uint8_t>;

constexpr const char* not_unicast_mac = "expected a unicast MAC address, whose first octet is even";
constexpr const char* unknown_scheme = "there is no such load balancer";

bool is_unicast(const IpAddress& address) {
    return !address.is_unspecified() && !address.is_multicast();
}

bool any_contains(const std::vector<IpPrefix>& subnets, const IpAddress& address) {
    return std::ranges::any_of(subnets, [&](const IpPrefix& subnet) { return subnet.contains(address); });
}

bool is_scheme(std::string_view name) {
    return std::ranges::count(balancers().names(), name) > 0;
}

/// Adds one interface's subnets to `taken`, and says what is wrong with its addresses.
std::optional<std::string> claim(const std::vector<IpPrefix>& addresses, std::set<Subnet>& taken) {
    std::set<Subnet> own;
    for (const IpPrefix& address : addresses) {
        if (!is_unicast(address.address)) {
            return to_string(address) + " is not a unicast address";
        }
        const Subnet subnet{address.network(), address.length};
        if (taken.contains(subnet) && !wire::is_link_local(address.address)) {
            return "the subnet of " + to_string(address) + " is already on another port, or on the gateway";
        }
        own.insert(subnet);
    }
    taken.merge(own);
    return std::nullopt;
}

std::optional<Problem> check_peer(const PortSettings& port, std::size_t index) {
    if (port.peer_mac) {
        return Problem{"port", index, "peer", "give either peer_mac, or address and peer"};
    }
    if (std::ranges::count(port.addresses, *port.peer, &IpPrefix::address) != 0) {
        return Problem{"port", index, "peer", "this is the port's own address"};
    }
    if (!wire::is_link_local(*port.peer) && !any_contains(port.addresses, *port.peer)) {
        return Problem{"port", index, "peer", "the port needs an address in the same subnet as its peer"};
    }
    return std::nullopt;
}

std::optional<Problem> check_port(const PortSettings& port, std::size_t index, std::set<Subnet>& subnets) {
    if (port.shard >= max_shards) {
        return Problem{"port", index, "lcore",
                       "a switch has at most " + std::to_string(max_shards) + " lcores"};
    }
    if (port.mtu < min_mtu || port.mtu > max_mtu) {
        return Problem{"port", index, "mtu",
                       "expected " + std::to_string(min_mtu) + " to " + std::to_string(max_mtu)};
    }
    if (port.rate && *port.rate < min_rate) {
        return Problem{"port", index, "rate", "expected at least 1Kbps"};
    }
    if (port.vlan && (*port.vlan == 0 || *port.vlan > max_vlan)) {
        return Problem{"port", index, "vlan", "expected 1 to " + std::to_string(max_vlan)};
    }
    if (port.vlan && port.is_routed()) {
        return Problem{"port", index, "vlan", "a routed port is in no VLAN"};
    }
    if (port.mac && port.mac->is_group()) {
        return Problem{"port", index, "mac", not_unicast_mac};
    }
    if (port.peer_mac && port.peer_mac->is_group()) {
        return Problem{"port", index, "peer_mac", not_unicast_mac};
    }
    if (const auto message = claim(port.addresses, subnets)) {
        return Problem{"port", index, "address", *message};
    }
    return port.peer ? check_peer(port, index) : std::nullopt;
}

std::optional<Problem> check_neighbours(const Settings& settings) {
    std::set<std::pair<PortId, IpAddress>> seen;
    for (std::size_t index = 0; index < settings.neighbours.size(); ++index) {
        const StaticNeighbour& neighbour = settings.neighbours[index];
        if (neighbour.port && *neighbour.port >= settings.ports.size()) {
            return Problem{"neighbour", index, "port", "there is no such port"};
        }
        if (neighbour.mac.is_group()) {
            return Problem{"neighbour", index, "mac", not_unicast_mac};
        }
        const std::optional<PortId> interface = interface_of(settings, neighbour);
        if (!interface) {
            return Problem{"neighbour", index, "address",
                           "expected an address in the subnet of switch.gateway, or of its routed port"};
        }
        if (!seen.emplace(*interface, neighbour.address).second) {
            return Problem{"neighbour", index, "address", "another neighbour has the same address"};
        }
    }
    return std::nullopt;
}

std::optional<Problem> check_queueing(const Settings& settings) {
    if (settings.buffer && *settings.buffer > max_buffer) {
        return Problem{"switch", 0, "buffer", "expected at most 1TiB"};
    }
    if (settings.pfc.alpha < PfcSettings::min_alpha || settings.pfc.alpha > PfcSettings::max_alpha) {
        return Problem{"switch", 0, "pfc", "expected an alpha of 0.001 to 64"};
    }
    if (const EcnSettings& ecn = settings.ecn; ecn.kmin && ecn.kmax && *ecn.kmin > *ecn.kmax) {
        return Problem{"switch", 0, "ecn", "expected a kmin of at most kmax"};
    }
    const std::vector<std::uint32_t>& weights = settings.priority_weights;
    if (!weights.empty() &&
        (weights.size() != priority_count || std::ranges::max(weights) > PriorityArbiter::max_weight)) {
        return Problem{"switch", 0, "priority_weights", "expected eight weights of 0 to 1000"};
    }
    return check_classes(settings.classes);
}

std::optional<Problem> check_switch(const Settings& settings) {
    if (settings.ports.size() > max_ports) {
        return Problem{"switch", 0, "", "a switch has at most " + std::to_string(max_ports) + " ports"};
    }
    if (settings.mac.is_group()) {
        return Problem{"switch", 0, "mac", not_unicast_mac};
    }
    if (!is_scheme(settings.load_balancer)) {
        return Problem{"switch", 0, "load_balancer", unknown_scheme};
    }
    for (std::size_t index = 0; index < settings.class_balancers.size(); ++index) {
        const ClassBalancer& choice = settings.class_balancers[index];
        if (choice.dscp > 63) {
            return Problem{"class", index, "dscp", "expected 0 to 63"};
        }
        if (!is_scheme(choice.load_balancer)) {
            return Problem{"class", index, "load_balancer", unknown_scheme};
        }
    }
    return check_queueing(settings);
}

/// What the groups checked so far have taken, each with the index of its group.
struct GroupClaims {
    std::map<IpAddress, std::size_t> addresses;
    std::map<std::pair<IpAddress, std::uint32_t>, std::size_t> qpns;
    std::map<std::pair<IpAddress, std::uint32_t>, std::size_t> rkeys;
};

std::optional<std::string> check_members(std::span<const DeclaredGroup> groups, std::size_t index,
                                         GroupClaims& claims) {
    const auto name_at = [&](const auto& claim) { return '"' + groups[claim->second].name + '"'; };
    std::set<IpAddress> seen;
    for (const GroupMember& member : groups[index].members) {
        const std::string who = to_string(member.address);
        if (!is_unicast(member.address)) {
            return who + " is not a unicast address";
        }
        if (member.address.is_v4() != groups[index].address.is_v4()) {
            return who + " is not of the IP version of the group's address";
        }
        if (const auto group = claims.addresses.find(member.address); group != claims.addresses.end()) {
            return who + " is the address of group " + name_at(group);
        }
        if (!seen.insert(member.address).second) {
            return who + " is listed twice";
        }
        if (const auto [claim, is_new] = claims.qpns.try_emplace({member.address, member.qpn}, index);
            !is_new) {
            return who + " already has QPN " + std::to_string(member.qpn) + " in group " + name_at(claim);
        }
        if (const auto [claim, is_new] = claims.rkeys.try_emplace({member.address, member.rkey}, index);
            !is_new && member.rkey != 0) {
            return who + " already has rkey " + std::to_string(member.rkey) + " in group " + name_at(claim);
        }
    }
    return std::nullopt;
}

bool is_own_address(const Settings& settings, const IpAddress& address) {
    const auto has = [&](const std::vector<IpPrefix>& own) {
        return std::ranges::count(own, address, &IpPrefix::address) != 0;
    };
    return has(settings.gateways) || std::ranges::any_of(settings.ports, has, &PortSettings::addresses);
}

std::optional<Problem> check_group_on_switch(const Settings& settings, std::size_t index) {
    const DeclaredGroup& group = settings.groups[index];
    if (settings.gateways.empty() && std::ranges::none_of(settings.ports, &PortSettings::is_routed)) {
        return Problem{"multicast", index, "address",
                       "a group is routed, so the switch needs switch.gateway or a routed port"};
    }
    if (is_own_address(settings, group.address)) {
        return Problem{"multicast", index, "address", "this is the switch's own address"};
    }
    if (std::ranges::count(settings.neighbours, group.address, &StaticNeighbour::address) != 0 ||
        std::ranges::count(settings.ports, group.address, &PortSettings::peer) != 0) {
        return Problem{"multicast", index, "address", "this is a neighbour's address"};
    }
    if (group.members.size() > max_group_members || (group.members.size() < 2 && group.ports.empty())) {
        return Problem{"multicast", index, "members", "expected 2 to " + std::to_string(max_group_members)};
    }
    for (const GroupMember& member : group.members) {
        if (is_own_address(settings, member.address)) {
            return Problem{"multicast", index, "members",
                           to_string(member.address) + " is the switch's own address"};
        }
    }
    std::set<PortId> seen;
    for (const PortId id : group.ports) {
        if (id >= settings.ports.size()) {
            return Problem{"multicast", index, "ports", "there is no such port"};
        }
        const PortSettings& port = settings.ports[id];
        if (port.role != PortRole::fabric || (!port.peer && !port.peer_mac)) {
            return Problem{"multicast", index, "ports",
                           '"' + port.name + "\" is not a fabric port with a next hop"};
        }
        if (!seen.insert(id).second) {
            return Problem{"multicast", index, "ports", '"' + port.name + "\" is listed twice"};
        }
    }
    return std::nullopt;
}

std::optional<Problem> check_cepheus(const Settings& settings) {
    const std::uint32_t most = settings.cepheus.max_groups;
    if (most > CepheusSettings::most_groups) {
        return Problem{"switch", 0, "cepheus",
                       "expected a max_groups of at most " + std::to_string(CepheusSettings::most_groups)};
    }
    if (settings.groups.size() > most) {
        return Problem{"multicast", most, "address",
                       "this group is beyond switch.cepheus.max_groups, which is " + std::to_string(most)};
    }
    for (std::size_t index = 0; index < settings.groups.size(); ++index) {
        if (auto problem = check_group_on_switch(settings, index)) {
            return problem;
        }
    }
    return check_groups(settings.groups);
}

}  // namespace

std::optional<Problem> check_groups(std::span<const DeclaredGroup> groups) {
    GroupClaims claims;
    for (std::size_t index = 0; index < groups.size(); ++index) {
        if (!is_unicast(groups[index].address)) {
            return Problem{
                "multicast", index, "address",
                "expected a unicast address, since its members' RC queue pairs have it as their peer"};
        }
        if (const auto [claim, is_new] = claims.addresses.emplace(groups[index].address, index); !is_new) {
            return Problem{"multicast", index, "address",
                           "group \"" + groups[claim->second].name + "\" has the same address"};
        }
    }
    for (std::size_t index = 0; index < groups.size(); ++index) {
        if (const auto message = check_members(groups, index, claims)) {
            return Problem{"multicast", index, "members", *message};
        }
    }
    return std::nullopt;
}

std::optional<Problem> check_settings(const Settings& settings) {
    if (auto problem = check_switch(settings)) {
        return problem;
    }
    std::set<Subnet> subnets;
    if (const auto message = claim(settings.gateways, subnets)) {
        return Problem{"switch", 0, "gateway", *message};
    }
    for (std::size_t index = 0; index < settings.ports.size(); ++index) {
        if (auto problem = check_port(settings.ports[index], index, subnets)) {
            return problem;
        }
    }
    if (auto problem = check_routes(settings.routes, ports_with_peer(settings))) {
        return problem;
    }
    if (auto problem = check_neighbours(settings)) {
        return problem;
    }
    return check_cepheus(settings);
}

std::optional<Problem> check_classes(std::span<const TrafficClass> classes) {
    for (std::size_t index = 0; index < classes.size(); ++index) {
        const TrafficClass& each = classes[index];
        const TrafficClass& first = *std::ranges::find(classes, each.priority, &TrafficClass::priority);
        if (first.lossless != each.lossless) {
            return Problem{"class", index, "lossless",
                           "class \"" + first.name + "\" makes priority " + std::to_string(each.priority) +
                               (first.lossless ? " lossless" : " lossy") +
                               "; classes that share a priority must agree"};
        }
    }
    return std::nullopt;
}

std::optional<Problem> check_routes(std::span<const Route> routes, const std::vector<bool>& has_peer) {
    if (routes.size() > max_routes) {
        return Problem{"route", max_routes, "",
                       "a switch has at most " + std::to_string(max_routes) + " routes"};
    }
    std::set<Subnet> seen;
    for (std::size_t index = 0; index < routes.size(); ++index) {
        const auto& [prefix, ports, count] = routes[index];
        if (prefix.length > (prefix.address.is_v4() ? 32 : 128)) {
            return Problem{"route", index, "prefix", "it is longer than its address"};
        }
        if (prefix.network() != prefix.address) {
            return Problem{"route", index, "prefix",
                           "its host bits are set; the network is " +
                               to_string(IpPrefix{prefix.network(), prefix.length})};
        }
        if (!seen.emplace(prefix.address, prefix.length).second) {
            return Problem{"route", index, "prefix",
                           "another route has the same prefix; list equal-cost ports in one route"};
        }
        for (std::size_t path = 0; path < ports.size(); ++path) {
            if (ports[path] >= has_peer.size() || !has_peer[ports[path]]) {
                return Problem{"route", index, "ports",
                               "path " + std::to_string(path) +
                                   " has no next hop; give its port peer_mac, or address and peer"};
            }
        }
    }
    return std::nullopt;
}

void throw_if(const std::optional<Problem>& problem) {
    if (problem) {
        const std::string index = problem->table == "switch" ? "" : ' ' + std::to_string(problem->index);
        const std::string key = problem->key.empty() ? "" : ": " + std::string{problem->key};
        throw std::invalid_argument{std::string{problem->table} + index + key + ": " + problem->message};
    }
}

std::vector<bool> ports_with_peer(const Settings& settings) {
    std::vector<bool> has_peer;
    has_peer.reserve(settings.ports.size());
    for (const PortSettings& port : settings.ports) {
        has_peer.push_back(port.peer || port.peer_mac);
    }
    return has_peer;
}

std::optional<PortId> interface_of(const Settings& settings, const StaticNeighbour& neighbour) {
    const bool may_be_bridged = !neighbour.port || !settings.ports[*neighbour.port].is_routed();
    if (may_be_bridged && any_contains(settings.gateways, neighbour.address)) {
        return gateway_port;
    }
    const std::size_t end = neighbour.port ? *neighbour.port + 1U : settings.ports.size();
    for (std::size_t id = neighbour.port.value_or(0); id < end; ++id) {
        const PortSettings& port = settings.ports[id];
        if (port.peer == neighbour.address || any_contains(port.addresses, neighbour.address)) {
            return static_cast<PortId>(id);
        }
    }
    return std::nullopt;
}

}  // namespace spindrift::switching
