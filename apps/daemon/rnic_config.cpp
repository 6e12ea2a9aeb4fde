#include "apps/daemon/rnic_config.hpp"

#include <fmt/core.h>

#include "apps/daemon/policy_keys.hpp"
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

/// A peer learns a QP's share once, when it connects.
void warn_of_changed_reads(const RnicConfig& config, config::Document& document) {
    for (const rnic::PlannedChange& planned : config.changes) {
        const auto workload =
            std::ranges::find(config.workloads, planned.change.workload, &RnicWorkload::name);
        const auto* stream =
            workload != config.workloads.end() ? std::get_if<RnicWorkload::Stream>(&workload->kind) : nullptr;
        if (stream != nullptr && stream->settings.op == rnic::workload::Op::read) {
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
                {.unset = "not shaped"});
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
    root.tables("port", config.ports, "The RNIC's one port.");
    root.table("rnic", config.rnic, "The transport.");
    root.tables("neighbour", config.neighbours, "A host or router whose MAC is given, and never asked for.",
                1024);
    root.tables("workload", config.workloads,
                "Traffic that this RNIC starts. With none, it only serves the workloads of its peers.",
                max_workloads);
    describe_policy(root, config.rnic, config.changes);
    root.tables("multicast", config.groups, switching::group_help, switching::CepheusSettings::most_groups);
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

rnic::HostSettings resolve(RnicConfig& config, const NodeConfig& node, config::Document& document) {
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
    const std::vector<MulticastGroup> groups(config.groups.begin(), config.groups.end());
    switching::check_declared(groups, document);
    settings.memberships = memberships_of(settings.port, groups, document);
    settings.workloads = resolve(config.workloads, settings, groups, node.seed, document);
    check_policy(config.rnic, config.workload_keys(), config.changes, document);
    warn_of_changed_reads(config, document);
    std::vector<Claim> claims;
    for (const RnicWorkload& workload : config.workloads) {
        const auto* stream = std::get_if<RnicWorkload::Stream>(&workload.kind);
        claims.push_back({&workload, stream != nullptr ? &stream->settings : nullptr});
    }
    if (!document.is_set({"rnic", "ack_timeout"})) {
        // Whatever the port's rate, the peer may be a process that sends no faster than this.
        const Rate rate = std::min(settings.port.nominal_rate(), gbps(5));
        settings.rnic.ack_timeout = config.rnic.ack_timeout =
            std::max(config.rnic.ack_timeout, longest_read_wait(config.rnic, rate, claims, config.changes));
    }
    warn_of_read_wait(config.rnic,
                      longest_read_wait(config.rnic, settings.port.nominal_rate(), claims, config.changes),
                      document);
    settings.changes = config.changes;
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
