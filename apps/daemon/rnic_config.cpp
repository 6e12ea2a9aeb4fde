#include "apps/daemon/rnic_config.hpp"

#include <fmt/core.h>

#include "apps/host/policy_keys.hpp"
#include "apps/host/transport_keys.hpp"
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

bool is_interface_name(std::string_view name) {
    return !name.empty() && name.size() <= 15 && std::ranges::all_of(name, [](unsigned char letter) {
        return std::isalnum(letter) != 0 || letter == '-' || letter == '_';
    });
}

/// A file may declare groups that this RNIC is not in, so that all hosts can share the tables.
std::vector<GroupMember> memberships_of(const rnic::PortSettings& port,
                                        std::span<const MulticastGroup> groups,
                                        const config::Document& document) {
    const auto is_own = [&](const wire::IpAddress& address) {
        return std::ranges::count(port.addresses, address, &wire::IpPrefix::address) > 0;
    };
    std::vector<GroupMember> own;
    for (const MulticastGroup& group : groups) {
        if (is_own(group.address) || std::ranges::count(port.gateways, group.address) > 0) {
            document.error({"multicast", group.name, "address"},
                           "this is the address of the RNIC or of its gateway");
        }
        for (const GroupMember& member : group.members) {
            if (!is_own(member.address)) {
                continue;
            }
            switching::check_own_member(group, member, document);
            if (std::ranges::any_of(own, [&](const GroupMember& other) {
                    return other.qpn == member.qpn || (other.rkey == member.rkey && member.rkey != 0);
                })) {
                document.error({"multicast", group.name, "members"},
                               "this RNIC already has that qpn or rkey, under another of its addresses");
            }
            own.push_back(member);
        }
    }
    return own;
}

std::vector<rnic::PortSettings> port_settings(const RnicConfig& config, const config::Document& document) {
    std::vector<rnic::PortSettings> ports;
    std::map<wire::IpAddress, std::string_view> owners;
    for (const RnicConfig::Port& port : config.ports) {
        ports.emplace_back(port.settings).mac =
            port.mac.value_or(mac_for(port.settings.addresses.front().address));
        for (const wire::IpPrefix& own : port.settings.addresses) {
            if (const std::string_view owner = owners.emplace(own.address, port.name).first->second;
                owner != port.name) {
                document.error(
                    {"port", port.name, "address"},
                    fmt::format("port {} already has {}", config::quote(owner), to_string(own.address)));
            }
        }
    }
    for (const RnicConfig::Neighbour& neighbour : config.neighbours) {
        bool is_on_a_link = false;
        for (rnic::PortSettings& port : ports) {
            if (port.next_hop(neighbour.address) == neighbour.address) {
                port.neighbours.push_back({neighbour.address, neighbour.mac});
                is_on_a_link = true;
            }
        }
        if (!is_on_a_link) {
            document.error({"neighbour", neighbour.name, "address"},
                           to_string(neighbour.address) + " is in none of the port's subnets");
        }
    }
    return ports;
}

/// Workloads are planned as for one port with all the addresses, and the lowest rate.
rnic::PortSettings all_in_one(std::span<const rnic::PortSettings> ports) {
    rnic::PortSettings all = std::ranges::min(
        ports, {}, [](const rnic::PortSettings& port) { return port.rate.value_or(Rate{UINT64_MAX}); });
    all.addresses.clear();
    all.gateways.clear();
    for (const rnic::PortSettings& port : ports) {
        all.addresses.insert(all.addresses.end(), port.addresses.begin(), port.addresses.end());
        all.gateways.insert(all.gateways.end(), port.gateways.begin(), port.gateways.end());
    }
    return all;
}

std::size_t port_of(const RnicConfig& config, const DaemonWorkload& workload,
                    std::span<const wire::IpAddress> peers, const config::Document& document) {
    if (workload.port) {
        const config::KeyPath key{"workload", workload.name, "port"};
        const std::size_t index = find_named(*workload.port, names_of(config.ports), "port", document, key);
        for (const wire::IpAddress& peer : peers) {
            if (!config.ports[index].settings.next_hop(peer)) {
                document.error(key, fmt::format("port {} has no way to {}", config::quote(*workload.port),
                                                to_string(peer)));
            }
        }
        return index;
    }
    for (const bool may_use_gateway : {false, true}) {
        for (std::size_t index = 0; index < config.ports.size(); ++index) {
            if (std::ranges::all_of(peers, [&](const wire::IpAddress& peer) {
                    const auto hop = config.ports[index].settings.next_hop(peer);
                    return may_use_gateway ? hop.has_value() : hop == peer;
                })) {
                return index;
            }
        }
    }
    document.error({"workload", workload.name},
                   "no one port reaches all its peers: make it a workload for each port");
}

/// A peer learns a QP's share once, when it connects.
void warn_of_changed_reads(const RnicConfig& config, config::Document& document) {
    for (const workload::PlannedChange& planned : config.changes) {
        const auto workload =
            std::ranges::find(config.workloads, planned.change.workload, &DaemonWorkload::name);
        if (workload != config.workloads.end() &&
            config.plan.profiles[workload - config.workloads.begin()].op == workload::Op::read) {
            document.warning({"change", planned.name, "workload"},
                             "has no effect on its READ responses, which the peer schedules; change its "
                             "tenant in the peer's config");
        }
    }
}

}  // namespace

static void describe(config::Section& section, RnicConfig::Port& port) {
    describe(section, port.settings);
    section.key("mac", port.mac, "The RNIC's MAC address.",
                {.unset = "the device's own if it has one, or else made from `address`"});
    section.key("rate", port.settings.rate, "The line rate that the port is shaped to.",
                {.unset = "a NIC's link speed; a virtual device is not shaped"});
    section.key("mtu", port.settings.mtu, "Ethernet's MTU. The default gives way to the device's most.",
                {.min = 576, .max = 16384});
    section.key(
        "tap", port.tap,
        "The name of a Linux interface to make, with the port's MAC and addresses, for all that is not "
        "RoCEv2. It needs CAP_NET_ADMIN.",
        {.unset = "none"});
    if (port.tap && !is_interface_name(*port.tap)) {
        section.error("tap",
                      "expected 1 to 15 letters, digits, \"-\" or \"_\", got " + config::quote(*port.tap));
    }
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
    root.tables("port", config.ports, "A port of the RNIC. To a verbs program, each is a device.");
    root.table("rnic", config.rnic, "The transport.");
    root.tables("neighbour", config.neighbours, "A host or router whose MAC is given, and never asked for.",
                1024);
    root.tables("workload", config.workloads,
                "Traffic that this RNIC starts. With none, it only serves the workloads of its peers.",
                max_workloads);
    describe_policy(root, config.rnic, config.changes);
    root.tables("multicast", config.groups, switching::group_help, switching::CepheusSettings::most_groups);
}

std::optional<std::string> path_mtu_problem(const workload::HostSettings& settings) {
    rnic::PortSettings port = settings.port;
    port.extension_length = settings.rnic.extension_length(settings.classes);
    for (const workload::Settings& workload : settings.workloads) {
        for (const wire::IpAddress& destination : workload.part->peers()) {
            const std::uint32_t most = port.max_path_mtu(destination);
            if (settings.rnic.path_mtu > most) {
                return fmt::format("{} does not fit in the port's MTU of {}{}; the most is {}",
                                   settings.rnic.path_mtu, port.mtu,
                                   port.extension_length > 0 ? " with telemetry" : "", most);
            }
        }
    }
    return std::nullopt;
}

RnicSettings resolve(RnicConfig& config, NodeConfig& node, config::Document& document) {
    fit_transport(config.rnic, node.classes, document);
    const std::vector<rnic::PortSettings> ports = port_settings(config, document);
    workload::HostSettings settings{config.rnic, all_in_one(ports), node.classes};
    const std::vector<MulticastGroup> groups(config.groups.begin(), config.groups.end());
    switching::check_declared(groups, document);
    const std::vector<WorkloadKeys> workloads = config.workload_keys();
    config.plan = plan_workloads(workloads, settings.port, settings.classes, node.seed, document, {groups});
    settings.workloads = std::move(config.plan.hosts.front().settings);
    check_policy(config.rnic, workloads, config.changes, document);
    warn_of_changed_reads(config, document);
    if (!document.is_set({"rnic", "ack_timeout"})) {
        // Whatever the port's rate, the peer may be a process that sends no faster than this.
        const Rate rate = std::min(settings.port.nominal_rate(), gbps(5));
        settings.rnic.ack_timeout = config.rnic.ack_timeout =
            std::max(config.rnic.ack_timeout,
                     longest_read_wait(config.rnic, rate, workloads, config.plan, config.changes));
    }
    warn_of_read_wait(
        config.rnic,
        longest_read_wait(config.rnic, settings.port.nominal_rate(), workloads, config.plan, config.changes),
        document);
    settings.changes = config.changes;
    if (std::ranges::none_of(ports, [](const rnic::PortSettings& port) { return port.rate.has_value(); })) {
        document.no_effect({"dpdk", "shaper_slack"}, "unless the port has a rate");
    }

    RnicSettings resolved{settings};
    for (const rnic::PortSettings& port : ports) {
        resolved.ports.push_back({.rnic = settings.rnic,
                                  .port = port,
                                  .classes = settings.classes,
                                  .memberships = memberships_of(port, groups, document),
                                  .changes = settings.changes});
    }
    for (std::size_t index = 0; index < settings.workloads.size(); ++index) {
        workload::Settings workload = settings.workloads[index];
        const std::size_t port = port_of(config, config.workloads[index], workload.part->peers(), document);
        // Drawn flows load their own port's rate.
        if (ports.size() > 1 && workload.part->profile().timing == workload::Profile::Timing::drawn) {
            WorkloadKeys alone = workloads[index];
            alone.after.clear();
            workload.part =
                plan_workloads({&alone, 1}, ports[port], settings.classes, node.seed, document, {groups})
                    .hosts.front()
                    .settings.front()
                    .part;
        }
        resolved.ports[port].workloads.push_back(std::move(workload));
    }
    for (const workload::HostSettings& own : resolved.ports) {
        if (const auto problem = path_mtu_problem(own)) {
            document.error({"rnic", "path_mtu"}, *problem);
        }
        if (const auto problem =
                rnic::recovery::budget_problem(own.rnic, own.port.nominal_rate(), own.classes)) {
            document.error({"rnic", "on_chip_memory"}, *problem);
        }
    }
    return resolved;
}

}  // namespace spindrift::apps
