#include "apps/daemon/rnic_workloads.hpp"

#include <map>

#include <fmt/core.h>

namespace spindrift::apps {
namespace {

using rnic::workload::BroadcastSettings;
using rnic::workload::FlowListSettings;
using rnic::workload::PoissonSettings;
using rnic::workload::StreamSettings;

bool is_own(const wire::IpAddress& address, const rnic::PortSettings& port) {
    return std::ranges::count(port.addresses, address, &wire::IpPrefix::address) > 0;
}

/// Empty if the port can send to it.
std::string_view destination_problem(const wire::IpAddress& to, const rnic::PortSettings& port) {
    const auto is_broadcast = [&](const wire::IpPrefix& own) {
        return to.is_v4() && own.length < 31 && own.contains(to) && (~to.v4().get() << own.length) == 0;
    };
    if (to.is_multicast() || to.is_unspecified() || std::ranges::any_of(port.addresses, is_broadcast)) {
        return "is not the address of one host";
    }
    if (is_own(to, port)) {
        return "is this RNIC's own address";
    }
    if (std::ranges::none_of(port.addresses,
                             [&](const auto& own) { return own.address.is_v4() == to.is_v4(); })) {
        return to.is_v4() ? "needs an IPv4 address on the port" : "needs an IPv6 address on the port";
    }
    return port.next_hop(to) ? "" : "is in none of the port's subnets, and the port has no gateway for it";
}

wire::IpAddress address_in(const config::TextLines& lines, std::size_t field, std::string_view what,
                           std::span<const wire::IpAddress> hosts) {
    const std::string text = field < lines.fields().size() ? lines.fields()[field] : "";
    if (const auto address = wire::IpAddress::parse(text)) {
        return *address;
    }
    if (hosts.empty()) {
        lines.error(
            fmt::format("{} must be an IP address, not {}; for a file of host numbers, list their "
                        "addresses in the workload's `hosts`",
                        what, config::quote(text.substr(0, 60))));
    }
    return hosts[lines.integer(field, what, hosts.size() - 1)];
}

struct Resolver {
    const RnicWorkload& workload;
    const rnic::HostSettings& host;
    std::span<const MulticastGroup> groups;
    std::uint64_t seed;
    config::Document& document;
    FlowFileOrigin& origin;

    void check_destination(const wire::IpAddress& to) const {
        if (const std::string_view problem = destination_problem(to, host.port); !problem.empty()) {
            document.error({"workload", workload.name, "to"}, fmt::format("{} {}", to_string(to), problem));
        }
    }

    rnic::workload::Settings::Kind operator()(const RnicWorkload::Stream& stream) const {
        check_destination(stream.settings.to);
        StreamSettings settings = stream.settings;
        settings.verify = workload.verify;
        return settings;
    }

    /// One file can serve every host of a test, and each runs the rows that start at it.
    rnic::workload::Settings::Kind operator()(const RnicWorkload::Flows& keys) const {
        std::vector<wire::IpAddress> addresses;
        std::map<wire::IpAddress, std::uint32_t> numbers;
        bool is_own_row = false;
        const auto host_in = [&](const config::TextLines& lines, std::size_t field, bool is_source) {
            const wire::IpAddress address =
                address_in(lines, field, is_source ? "the source" : "the destination", keys.hosts);
            if (is_source) {
                is_own_row = is_own(address, host.port);
            } else if (const auto problem = destination_problem(address, host.port);
                       is_own_row && !problem.empty()) {
                lines.error(fmt::format("{} {}", to_string(address), problem));
            }
            const auto [entry, is_new] = numbers.emplace(address, addresses.size());
            if (is_new) {
                addresses.push_back(address);
            }
            return entry->second;
        };
        const FlowFile file = load_flows(workload, keys, host_in, host.classes, document);
        origin.add(file);
        FlowListSettings settings{.verify = workload.verify};
        for (const FlowFile::Flow& flow : file.flows) {
            if (is_own(addresses[flow.source], host.port)) {
                settings.flows.push_back({addresses[flow.destination], flow.due, flow.bytes, flow.lifetime});
            }
        }
        if (settings.flows.empty()) {
            document.error(
                {"workload", workload.name, "file"},
                "none of its flows starts at this RNIC's address; an RNIC that only receives needs "
                "no workload");
        }
        return settings;
    }

    rnic::workload::Settings::Kind operator()(const RnicWorkload::Poisson& keys) const {
        std::vector<wire::IpAddress> peers = keys.to;
        std::erase_if(peers, [&](const wire::IpAddress& peer) { return is_own(peer, host.port); });
        for (const wire::IpAddress& peer : peers.empty() ? keys.to : peers) {
            check_destination(peer);
        }
        if (!host.port.rate) {
            document.error({"workload", workload.name, "host_load"},
                           "it is a share of the port's `rate`, and the port has none");
        }
        PoissonSettings settings = load_poisson(workload, keys, document);
        settings.peers = std::make_shared<const std::vector<wire::IpAddress>>(std::move(peers));
        settings.flows_per_second = flows_per_second(keys, settings.sizes->mean(), *host.port.rate);
        // Daemons mostly share the default seed, and must not all send at the same moments.
        settings.seed = derive_seed(derive_seed(seed, "workload." + workload.name),
                                    to_string(host.port.addresses.front().address));
        check_message_count(workload, settings.flows_per_second * (keys.warmup + keys.duration).seconds(),
                            document);
        return settings;
    }

    rnic::workload::Settings::Kind operator()(const RnicWorkload::Broadcast& keys) const {
        if (keys.to.empty() && !keys.multicast) {
            document.error({"workload", workload.name, "to"},
                           "missing; expected the receivers' addresses, or `multicast`");
        }
        std::vector<wire::IpAddress> own(host.port.addresses.size());
        std::ranges::transform(host.port.addresses, own.begin(), &wire::IpPrefix::address);
        BroadcastSettings settings = load_broadcast(workload, keys, own, keys.to, groups, document);
        for (const wire::IpAddress& receiver : settings.to) {
            check_destination(receiver);
            if (receiver.is_v4() != settings.to.front().is_v4()) {
                document.error({"workload", workload.name, "to"}, "expected addresses of one IP version");
            }
        }
        if (settings.algorithm == rnic::workload::Algorithm::multicast) {
            check_route_to_group(settings);
        }
        return settings;
    }

    void check_route_to_group(const BroadcastSettings& settings) const {
        const auto given = settings.declared ? settings.declared->address : settings.group_address;
        const std::string_view key = settings.declared ? "multicast" : "group_address";
        if (!given && !settings.to.front().is_v4()) {
            document.error(
                {"workload", workload.name, key},
                "missing; a group of IPv6 members needs an address in the switches' cepheus.prefix");
        }
        if (host.port.next_hop(given.value_or(wire::IpPrefix::parse(default_group_prefix)->address))) {
            return;
        }
        const std::string problem =
            fmt::format("the port has no gateway or subnet that leads to the group at {}",
                        given ? to_string(*given) : std::string{default_group_prefix});
        if (!settings.fallback) {
            document.error({"workload", workload.name, key}, problem);
        }
        document.warning({"workload", workload.name, key}, problem + ", so it will fall back to unicast");
    }
};

constexpr std::string_view peer_help =
    "The peer RNIC. For `poisson`, a list of peers that are equally likely, where this RNIC is passed over. "
    "For `broadcast`, the list of receivers, which `multicast` makes optional.";

}  // namespace

static void describe(config::Section& section, RnicWorkload::Stream& stream) {
    section.key("to", stream.settings.to, peer_help, {.required = true});
    describe_messages(section, stream.settings);
}

static void describe(config::Section& section, RnicWorkload::Flows& flows) {
    describe(section, static_cast<FlowFileKeys&>(flows));
    section.key("hosts", flows.hosts, "The addresses of host 0, host 1 and so on, if the file has numbers.",
                {.unset = "the file has addresses"});
}

static void describe(config::Section& section, RnicWorkload::Poisson& poisson) {
    section.key("to", poisson.to, peer_help, {.required = true});
    describe(section, static_cast<PoissonKeys&>(poisson));
}

static void describe(config::Section& section, RnicWorkload::Broadcast& broadcast) {
    section.key("to", broadcast.to, peer_help, {.unset = "the other members of its group"});
    describe(section, static_cast<BroadcastKeys&>(broadcast));
}

void describe(config::Section& section, RnicWorkload& workload) {
    section.kind("kind", workload.kind, "What it sends.");
    describe(section, static_cast<WorkloadKeys&>(workload));
}

std::vector<rnic::workload::Settings> resolve(std::span<const RnicWorkload> workloads,
                                              const rnic::HostSettings& host,
                                              std::span<const MulticastGroup> groups, std::uint64_t seed,
                                              config::Document& document) {
    std::vector<rnic::workload::Settings> parts;
    FlowFileOrigin origin;
    GroupUsers users;
    for (const RnicWorkload& workload : workloads) {
        check_class(workload, host.classes, document);
        parts.push_back(part_of(
            workload, std::visit(Resolver{workload, host, groups, seed, document, origin}, workload.kind)));
        users.add(parts.back(), document);
    }
    for (rnic::workload::Settings& part : parts) {
        if (std::holds_alternative<FlowListSettings>(part.kind)) {
            origin.shift(part);
        }
    }
    return parts;
}

std::vector<wire::IpAddress> destinations_of(const rnic::workload::Settings& workload) {
    if (const auto* stream = std::get_if<StreamSettings>(&workload.kind)) {
        return {stream->to};
    }
    if (const auto* poisson = std::get_if<PoissonSettings>(&workload.kind)) {
        return *poisson->peers;
    }
    if (const auto* broadcast = std::get_if<BroadcastSettings>(&workload.kind)) {
        return broadcast->to;
    }
    const auto& flows = std::get<FlowListSettings>(workload.kind).flows;
    std::vector<wire::IpAddress> destinations(flows.size());
    std::ranges::transform(flows, destinations.begin(), &rnic::workload::PlannedFlow::to);
    return destinations;
}

}  // namespace spindrift::apps
