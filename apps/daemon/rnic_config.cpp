#include "apps/daemon/rnic_config.hpp"

#include <fmt/core.h>

#include "rnic_emu/recovery/budget.hpp"

namespace spindrift::apps {
namespace {

/// The same at every start, so that what peers and switches have learnt outlives a restart.
wire::MacAddress mac_for(const wire::IpAddress& address) {
    wire::MacAddress mac{{0x02, static_cast<std::uint8_t>(address.is_v4() ? 4 : 6)}};
    const auto hash = static_cast<std::uint32_t>(mix(mix(address.word(0)) ^ address.word(1)));
    wire::store(&mac.octets[2], address.is_v4() ? address.v4().raw() : hash);
    return mac;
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
        for (const wire::IpAddress& destination : destinations_of(workload)) {
            const std::uint32_t most = settings.port.max_path_mtu(destination);
            if (settings.rnic.path_mtu > most) {
                return fmt::format("{} does not fit in the port's MTU of {}; the most is {}",
                                   settings.rnic.path_mtu, settings.port.mtu, most);
            }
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
    rnic::HostSettings settings{config.rnic, port.settings, node.classes};
    settings.port.mac = port.mac.value_or(mac_for(port.settings.addresses.front().address));

    for (const RnicConfig::Neighbour& neighbour : config.neighbours) {
        if (settings.port.next_hop(neighbour.address) != neighbour.address) {
            document.error({"neighbour", neighbour.name, "address"},
                           to_string(neighbour.address) + " is in none of the port's subnets");
        }
        settings.port.neighbours.push_back({neighbour.address, neighbour.mac});
    }
    for (const RnicWorkload& workload : config.workloads) {
        settings.workloads.push_back(resolve(workload, settings, node.seed, document));
    }
    if (const auto problem = path_mtu_problem(settings)) {
        document.error({"rnic", "path_mtu"}, *problem);
    }
    if (const auto problem =
            rnic::recovery::budget_problem(settings.rnic, settings.port.nominal_rate(), settings.classes)) {
        document.error({"rnic", "on_chip_memory"}, *problem);
    }
    if (!settings.port.rate) {
        document.no_effect({"dpdk", "shaper_slack"}, "unless the port has a rate");
    }
    return settings;
}

}  // namespace spindrift::apps
