#include "apps/daemon/rnic_config.hpp"

#include <fmt/core.h>

namespace spindrift::apps {
namespace {

/// The same at every start, so that what peers and switches have learnt outlives a restart.
wire::MacAddress mac_for(const wire::IpAddress& address) {
    wire::MacAddress mac{{0x02, static_cast<std::uint8_t>(address.is_v4() ? 4 : 6)}};
    const auto hash = static_cast<std::uint32_t>(mix(mix(address.word(0)) ^ address.word(1)));
    wire::store(&mac.octets[2], address.is_v4() ? address.v4().raw() : hash);
    return mac;
}

const wire::IpAddress& destination_of(const rnic::workload::Settings& workload) {
    return std::get<rnic::workload::StreamSettings>(workload.kind).to;
}

void check_destination(const rnic::workload::Settings& workload, const rnic::PortSettings& port,
                       const config::Document& document) {
    const wire::IpAddress& to = destination_of(workload);
    const auto refuse = [&](std::string_view reason) {
        document.error({"workload", workload.name, "to"}, fmt::format("{} {}", to_string(to), reason));
    };
    const auto is_broadcast = [&](const wire::IpPrefix& own) {
        return to.is_v4() && own.length < 31 && own.contains(to) && (~to.v4().get() << own.length) == 0;
    };
    if (to.is_multicast() || to.is_unspecified() || std::ranges::any_of(port.addresses, is_broadcast)) {
        refuse("is not the address of one host");
    }
    if (std::ranges::count(port.addresses, to, &wire::IpPrefix::address) > 0) {
        refuse("is this RNIC's own address");
    }
    if (std::ranges::none_of(port.addresses,
                             [&](const auto& own) { return own.address.is_v4() == to.is_v4(); })) {
        refuse(to.is_v4() ? "needs an IPv4 address on the port" : "needs an IPv6 address on the port");
    }
    if (!port.next_hop(to)) {
        refuse("is in none of the port's subnets, and the port has no gateway for it");
    }
}

void check_unicast(config::Section& section, const wire::MacAddress& mac) {
    if (mac.is_group()) {
        section.error("mac", "expected a unicast address, whose first octet is even, got " + to_string(mac));
    }
}

}  // namespace

static void describe(config::Section& section, RnicConfig::Port& port) {
    describe(section, port.settings);
    section.key("mac", port.mac, "The RNIC's MAC address.",
                {.unset = "the device's own if it has one, or else made from `address`"});
    section.key("rate", port.settings.rate, "The line rate that the port is shaped to.",
                {.unset = "not shaped"});
    section.key("mtu", port.settings.mtu, "Ethernet's MTU. The default gives way to the device's most.",
                {.min = 576, .max = 16384});
    if (port.mac) {
        check_unicast(section, *port.mac);
    }
}

static void describe(config::Section& section, RnicConfig::Neighbour& neighbour) {
    section.key("address", neighbour.address, "Its address, in one of the port's subnets.",
                {.required = true});
    section.key("mac", neighbour.mac, "Its MAC.", {.required = true});
    check_unicast(section, neighbour.mac);
}

void describe(config::Section& root, RnicConfig& config) {
    root.tables("port", config.ports, "The RNIC's one port.");
    root.table("rnic", config.rnic, "The transport.");
    root.tables("neighbour", config.neighbours, "A host or router whose MAC is given, and never asked for.",
                1024);
    root.tables("workload", config.workloads,
                "Traffic that this RNIC starts. With none, it only serves the workloads of its peers.",
                max_workloads);
}

std::optional<std::string> path_mtu_problem(const rnic::HostSettings& settings) {
    for (const rnic::workload::Settings& workload : settings.workloads) {
        const std::uint32_t most = settings.port.max_path_mtu(destination_of(workload));
        if (settings.rnic.path_mtu > most) {
            return fmt::format("{} does not fit in the port's MTU of {}; the most is {}",
                               settings.rnic.path_mtu, settings.port.mtu, most);
        }
    }
    return std::nullopt;
}

rnic::HostSettings resolve(const RnicConfig& config, const NodeConfig& node, config::Document& document) {
    if (config.ports.size() > 1) {
        document.error({"port", config.ports[1].name},
                       "an RNIC has one port, and that is " + config::quote(config.ports[0].name));
    }
    const RnicConfig::Port& port = config.ports.front();
    rnic::HostSettings settings{config.rnic, port.settings, node.classes, config.workloads};
    settings.port.mac = port.mac.value_or(mac_for(port.settings.addresses.front().address));

    for (const RnicConfig::Neighbour& neighbour : config.neighbours) {
        if (settings.port.next_hop(neighbour.address) != neighbour.address) {
            document.error({"neighbour", neighbour.name, "address"},
                           to_string(neighbour.address) + " is in none of the port's subnets");
        }
        settings.port.neighbours.push_back({neighbour.address, neighbour.mac});
    }
    for (const rnic::workload::Settings& workload : config.workloads) {
        check_destination(workload, settings.port, document);
        if (workload.traffic_class) {
            find_named(*workload.traffic_class, names_of(node.classes), "class", document,
                       {"workload", workload.name, "class"});
        }
    }
    if (const auto problem = path_mtu_problem(settings)) {
        document.error({"rnic", "path_mtu"}, *problem);
    }
    if (!settings.port.rate) {
        document.no_effect({"dpdk", "shaper_slack"}, "unless the port has a rate");
    }
    return settings;
}

}  // namespace spindrift::apps
