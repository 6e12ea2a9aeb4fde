#include "apps/workload/kinds/broadcast/kind.hpp"

#include <set>

#include <fmt/core.h>

#include "apps/keys/node_config.hpp"
#include "apps/workload/kinds/broadcast/group_addresses.hpp"

namespace spindrift::apps::workload {

namespace {

void check_rkeys(const MulticastGroup& group, Op op, std::span<const wire::IpAddress> to, const Site& site) {
    const auto lacks_key = [&](const GroupMember& member) {
        return member.rkey == 0 && std::ranges::count(to, member.address) > 0;
    };
    if (op == Op::write && std::ranges::any_of(group.members, lacks_key)) {
        site.warn("multicast",
                  R"(a WRITE needs each receiver's `rkey` in the group; add them, or set op = "send")");
    }
}

/// The settings of a broadcast from `root`. If it names a group, `to` may be empty.
BroadcastSettings load(const BroadcastKeys& keys, std::span<const wire::IpAddress> root,
                       std::vector<wire::IpAddress> to, const Site& site) {
    const std::span<const MulticastGroup> groups = site.groups.declared;
    BroadcastSettings settings = keys.settings;
    settings.verify = site.workload().verify;
    if (to.size() >= max_group_members) {
        site.refuse("to", fmt::format("a broadcast has at most {} receivers, and this has {}",
                                      max_group_members - 1, to.size()));
    }
    std::set<wire::IpAddress> receivers;
    for (const wire::IpAddress& receiver : to) {
        if (!receivers.insert(receiver).second) {
            site.refuse("to", to_string(receiver) + " is listed twice");
        }
    }
    if (keys.multicast) {
        std::vector<std::string_view> names(groups.size());
        std::ranges::transform(groups, names.begin(), &MulticastGroup::name);
        const MulticastGroup& group = groups[find_named(*keys.multicast, names, "multicast", site.document,
                                                        {"workload", site.workload().name, "multicast"})];
        std::vector<wire::IpAddress> others;
        for (const GroupMember& member : group.members) {
            if (std::ranges::count(root, member.address) == 0) {
                others.push_back(member.address);
            }
        }
        if (others.size() + 1 != group.members.size()) {
            site.refuse("multicast", fmt::format("the sender must be one of the members of group {}",
                                                 config::quote(group.name)));
        }
        if (to.empty()) {
            to = std::move(others);
        } else if (receivers != std::set(others.begin(), others.end())) {
            site.refuse("to", fmt::format("expected the other members of group {}, or leave it out",
                                          config::quote(group.name)));
        }
        settings.group_address.reset();
        if (settings.algorithm == Algorithm::multicast) {
            settings.declared = group;
            check_rkeys(group, settings.op, to, site);
        }
    }
    if (const auto& address = settings.group_address; address && !to.empty()) {
        if (address->is_multicast() || address->is_unspecified() || address->is_v4() != to.front().is_v4()) {
            site.refuse("group_address", "expected a unicast address of its members' IP version");
        }
        if (receivers.contains(*address) || std::ranges::count(root, *address) > 0) {
            site.refuse("group_address", "this is a member's address");
        }
        if (const auto group = std::ranges::find(groups, *address, &MulticastGroup::address);
            group != groups.end()) {
            site.refuse("group_address", fmt::format("group {} is declared with it; name that in `multicast`",
                                                     config::quote(group->name)));
        }
    }
    settings.to = std::move(to);
    return settings;
}

/// The other members, in ascending order.
std::vector<wire::IpAddress> spread_around(const ScenarioSite& site, std::uint32_t root,
                                           std::uint32_t members) {
    if (members > site.host_count()) {
        site.refuse("members", fmt::format("expected at most {}, the number of hosts", site.host_count()));
    }
    std::vector<std::uint32_t> others;
    for (std::uint64_t rank = 1; rank < members; ++rank) {
        others.push_back(
            static_cast<std::uint32_t>((root + rank * site.host_count() / members) % site.host_count()));
    }
    std::ranges::sort(others);
    std::vector<wire::IpAddress> addresses(others.size());
    std::ranges::transform(others, addresses.begin(),
                           [&](std::uint32_t host) { return site.hosts[host].address; });
    return addresses;
}

void check_route_to_group(const BroadcastSettings& settings, const DaemonSite& site) {
    const auto given = settings.profile().group;
    const std::string_view key = settings.declared ? "multicast" : "group_address";
    if (!given && !settings.to.front().is_v4()) {
        site.refuse(key, "missing; a group of IPv6 members needs an address in the switches' cepheus.prefix");
    }
    if (site.port.next_hop(given.value_or(wire::IpPrefix::parse(default_group_prefix)->address))) {
        return;
    }
    const std::string problem = fmt::format("the port has no gateway or subnet that leads to the group at {}",
                                            given ? to_string(*given) : std::string{default_group_prefix});
    if (!settings.fallback) {
        site.refuse(key, problem);
    }
    site.warn(key, problem + ", so it will fall back to unicast");
}

}  // namespace

void BroadcastKeys::describe(config::Section& section) {
    section.key("op", settings.op, "The operation.", {.choices = {Op::write, Op::send}});
    section.key("size", settings.size, "The length of each message.",
                {.max = Bytes{rnic::max_message_length}});
    section.key("count", settings.count, count_help, {.min = 1});
    section.key("depth", settings.depth, "The outstanding messages.",
                {.min = 1, .max = rnic::limits::work_requests});
    section.key(
        "algorithm", settings.algorithm,
        "One QP whose packets the switches copy, a QP to each receiver, a pipelined chain in the order of "
        "`to`, or a binomial tree. Each ignores the keys of the others.");
    section.key("multicast", multicast,
                "The `[multicast.NAME]` that it sends to, whose other members are its receivers.",
                {.unset = "it registers a group"});
    section.key("slices", settings.slices, "How many pieces a chain cuts a message into.",
                {.min = 1, .max = 1U << 20, .unset = "as many as make it fastest on an idle fabric"});
    section.key(
        "host_latency", settings.host_latency,
        "The time that a relay of a chain or a tree takes to pass on what it has received: that of its "
        "NIC, its PCIe and its software.",
        {.min = Duration{}, .max = seconds(1)});
    section.key("group_address", settings.group_address,
                "The address of the group that it registers, in the switches' `cepheus.prefix`. IPv6 members "
                "need it.",
                {.unset = "one in 198.19.0.0/16, or in a scenario's `switch.cepheus.prefix`"});
    section.key("fallback", settings.fallback,
                "Whether a multicast goes on by unicast if its group cannot be registered, or fails.");
    section.key("fallback_below", settings.fallback_below,
                "A multicast also falls back if its goodput is below this.",
                {.unset = "any goodput will do"});
    if (multicast) {
        section.no_effect("group_address", "with `multicast`, whose group has an address");
    }
    if (settings.algorithm != Algorithm::chain) {
        section.no_effect("slices", R"(unless algorithm = "chain")");
    }
    if (!settings.fallback) {
        section.no_effect("fallback_below", "while fallback = false");
    }
}

void BroadcastKind::describe(config::Section& section) {
    section.key("from", from, from_help, {.required = true});
    section.key("to", to, to_help, {.unset = "by `members` or `multicast`, or every other host"});
    section.key("members", members,
                "In place of `to`: this many hosts, `from` among them, spread evenly over the host numbers.",
                {.min = 2, .max = max_group_members, .unset = "by `to`"});
    BroadcastKeys::describe(section);
    if (members && !to.empty()) {
        section.error("members", "expected either `members` or `to`");
    }
    if (section.is_set("to") && to.empty() && !members && !multicast) {
        section.error("to", "expected at least one host; leave it out for every other host");
    }
}

void BroadcastKind::plan(ScenarioSite& site) const {
    if (const std::string problem = site.host_problem(from, true); !problem.empty()) {
        site.refuse("from", problem);
    }
    const std::uint32_t root = site.host_numbered(from);
    std::vector<wire::IpAddress> receivers;
    for (const std::uint32_t number : to) {
        site.check_pair(from, number);
        receivers.push_back(site.hosts[site.host_numbered(number)].address);
    }
    if (members || (to.empty() && !multicast)) {
        receivers = spread_around(site, root, members.value_or(site.host_count()));
    }
    site.joint<GroupAddresses>().add(
        site, root, load(*this, {&site.hosts[root].address, 1}, std::move(receivers), site), true);
}

void BroadcastKind::InDaemon::describe(config::Section& section) {
    section.key("to", to, peer_help, {.unset = "the other members of its group"});
    BroadcastKeys::describe(section);
}

void BroadcastKind::InDaemon::plan(DaemonSite& site) const {
    if (to.empty() && !multicast) {
        site.refuse("to", "missing; expected the receivers' addresses, or `multicast`");
    }
    std::vector<wire::IpAddress> own(site.port.addresses.size());
    std::ranges::transform(site.port.addresses, own.begin(), &wire::IpPrefix::address);
    BroadcastSettings part = load(*this, own, to, site);
    for (const wire::IpAddress& receiver : part.to) {
        site.check_destination(receiver);
        if (receiver.is_v4() != part.to.front().is_v4()) {
            site.refuse("to", "expected addresses of one IP version");
        }
    }
    if (part.algorithm == Algorithm::multicast) {
        check_route_to_group(part, site);
    }
    site.joint<GroupAddresses>().add(site, 0, std::move(part), false);
}

}  // namespace spindrift::apps::workload
