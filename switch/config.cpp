#include "switch/config.hpp"

#include <map>

#include "common/config/text.hpp"
#include "switch/balance/schemes.hpp"
#include "switch/validate.hpp"

namespace spindrift::switching {
namespace {

using config::Section;

std::vector<std::string> scheme_names() {
    return {Balancer::names.begin(), Balancer::names.end()};
}

class PortNames {
public:
    explicit PortNames(const std::vector<PortSettings>& ports) {
        for (const PortSettings& port : ports) {
            ids_.emplace(port.name, static_cast<PortId>(names_.size()));
            names_.emplace_back(port.name);
        }
    }

    PortId find(std::string_view name, const config::Document& document, config::KeyPath key) const {
        if (const auto found = ids_.find(name); found != ids_.end()) {
            return found->second;
        }
        const auto near = config::nearest(name, names_);
        document.error(key, "expected the name of a port, got " + config::quote(name) +
                                (near ? "; did you mean " + config::quote(*near) + '?' : ""));
    }

private:
    std::vector<std::string_view> names_;
    std::map<std::string_view, PortId> ids_;
};

[[noreturn]] void refuse(const Problem& problem, const Config& config, const config::Document& document) {
    std::string_view name;
    if (problem.table == "port") {
        name = config.settings.ports[problem.index].name;
    } else if (problem.table == "route") {
        name = config.routes[problem.index].name;
    } else if (problem.table == "neighbour") {
        name = config.neighbours[problem.index].name;
    } else {
        document.error({problem.table, problem.key}, problem.message);
    }
    document.error({problem.table, name, problem.key}, problem.message);
}

void warn(const Settings& settings, config::Document& document) {
    if (std::ranges::all_of(settings.ports, &PortSettings::is_routed)) {
        document.no_effect({"switch", "mac_ageing"}, "without a bridged port");
        document.no_effect({"switch", "mac_table_size"}, "without a bridged port");
    }
    const auto largest = std::ranges::max_element(settings.ports, {}, &PortSettings::mtu);
    if (largest != settings.ports.end() && settings.buffer.count < largest->mtu) {
        document.warning({"switch", "buffer"},
                         "it cannot hold one frame of the MTU of port " + config::quote(largest->name));
    }
}

}  // namespace

void describe(Section& root, Config& config) {
    root.table("switch", config.settings, "The switch as a whole.");
    root.tables("port", config.settings.ports, "A port of the switch.", max_ports);
    root.tables("route", config.routes, "A route. The longest prefix that matches wins.");
    root.tables("neighbour", config.neighbours, "A host whose MAC is given, and never asked for.");
    root.tables("class", config.classes, {});
}

void describe(Section& section, Settings& settings) {
    section.key("mac", settings.mac, "The router's MAC. It also salts the ECMP hash.");
    section.key("gateway", settings.gateways,
                "The router's addresses for the hosts on bridged ports, IPv4 or IPv6.", {.unset = "none"});
    section.key("load_balancer", settings.load_balancer, "How a route's ports share its traffic.",
                {.choices = scheme_names()});
    section.key("buffer", settings.buffer, "The most frame bytes that wait in the switch.",
                {.min = kibibytes(1), .max = mebibytes(1U << 20)});
    section.key("mac_ageing", settings.mac_ageing, "How long the bridge remembers a silent station.",
                {.min = milliseconds(1), .max = seconds(1'000'000)});
    section.key("mac_table_size", settings.mac_table_size, "The most stations that the bridge learns.",
                {.min = 1, .max = 1U << 24});
}

void describe(Section& section, PortSettings& port) {
    section.key("role", port.role,
                "A fabric port is routed. A host port is bridged, unless it has an address or a peer.");
    section.key("rate", port.rate, "The line rate that the port is shaped to.",
                {.min = min_rate, .unset = "not shaped"});
    section.key("mtu", port.mtu, "Ethernet's MTU. The default gives way to the device's most.",
                {.min = min_mtu, .max = max_mtu});
    section.key("vlan", port.vlan, "Makes a bridged port an untagged access port of this VLAN.",
                {.min = 1, .max = max_vlan, .unset = "a trunk of all VLANs"});
    section.key("mac", port.mac, "The source of the routed frames that leave by the port.",
                {.unset = "the switch's"});
    section.key("address", port.addresses, "A routed port's own addresses, IPv4 or IPv6.", {.unset = "none"});
    section.key("peer", port.peer, "The next hop, resolved by ARP or neighbour discovery.",
                {.unset = "none"});
    section.key("peer_mac", port.peer_mac, "The next hop's MAC, in place of `peer`.", {.unset = "none"});
}

void describe(Section& section, Config::NamedRoute& route) {
    section.key("prefix", route.prefix, "The destinations, IPv4 or IPv6.", {.required = true});
    section.key("ports", route.ports, "Equal-cost ports. Their order is the path index.", {.required = true});
}

void describe(Section& section, Config::NamedNeighbour& neighbour) {
    section.key("address", neighbour.address, "In the subnet of a gateway or of a routed port.",
                {.required = true});
    section.key("mac", neighbour.mac, "Its MAC.", {.required = true});
    section.key("port", neighbour.port, "The port that it is on.",
                {.unset = "learnt, among untagged frames"});
}

void describe(Section& section, Config::ClassOptions& options) {
    section.key("load_balancer", options.load_balancer, "The load balancer of this class.",
                {.choices = scheme_names(), .unset = "the switch's"});
}

Settings resolve(const Config& config, config::Document& document) {
    Settings settings = config.settings;
    const PortNames ports{config.settings.ports};
    for (const Config::NamedRoute& named : config.routes) {
        Route& route = settings.routes.emplace_back(Route{named.prefix, {}});
        for (const std::string& port : named.ports) {
            route.ports.push_back(ports.find(port, document, {"route", named.name, "ports"}));
        }
    }
    for (const Config::NamedNeighbour& named : config.neighbours) {
        settings.neighbours.push_back({named.address, named.mac});
        if (named.port) {
            settings.neighbours.back().port =
                ports.find(*named.port, document, {"neighbour", named.name, "port"});
        }
    }
    for (const Config::ClassOptions& options : config.classes) {
        const auto found = std::ranges::find(settings.classes, options.name, &TrafficClass::name);
        if (options.load_balancer && found != settings.classes.end()) {
            settings.class_balancers.push_back({found->dscp, *options.load_balancer});
        }
    }
    if (const std::optional<Problem> problem = check_settings(settings)) {
        refuse(*problem, config, document);
    }
    warn(settings, document);
    return settings;
}

}  // namespace spindrift::switching
