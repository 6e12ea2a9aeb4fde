#include "apps/workload/kinds/broadcast/group_addresses.hpp"

#include <set>

#include <fmt/core.h>

namespace spindrift::apps::workload {

namespace {

/// Takes the lowest IPv4 address that is free. A prefix's own address is left alone unless it is the only
/// one.
std::optional<wire::IpAddress> take_address(std::span<const wire::IpPrefix> prefixes,
                                            std::set<wire::IpAddress>& taken) {
    for (const wire::IpPrefix& prefix : prefixes) {
        const std::uint64_t size = prefix.address.is_v4() ? std::uint64_t{1} << (32 - prefix.length) : 0;
        for (std::uint64_t offset = size > 1 ? 1 : 0; offset < size; ++offset) {
            const auto address = wire::IpAddress::from_v4(
                wire::Be32{static_cast<std::uint32_t>(prefix.network().v4().get() + offset)});
            if (address.is_multicast()) {
                break;
            }
            if (!address.is_unspecified() && taken.insert(address).second) {
                return address;
            }
        }
    }
    return std::nullopt;
}

}  // namespace

void GroupAddresses::finish(Site& site) {
    const GroupSpace& groups = site.groups;
    std::set<wire::IpAddress> taken(groups.gateways.begin(), groups.gateways.end());
    for (const WorkloadPlan::Host& host : site.planned_hosts()) {
        taken.insert(host.address);
    }
    std::map<wire::IpAddress, std::string> users;
    for (const auto& [place, settings] : roots_) {
        site.turn_to(place.second);
        const std::optional<wire::IpAddress> address = settings.profile().group;
        if (!address) {
            continue;
        }
        if (const auto [user, is_new] = users.emplace(*address, site.workload().name); !is_new) {
            site.refuse(settings.declared ? "multicast" : "group_address",
                        fmt::format("workload {} already sends to this group", config::quote(user->second)));
        }
        if (!taken.insert(*address).second) {
            site.refuse("group_address", "this is the address of a host or of a leaf");
        }
    }
    for (const MulticastGroup& group : groups.declared) {
        taken.insert(group.address);
    }
    const std::array usual{*wire::IpPrefix::parse(default_group_prefix)};
    for (auto& [place, settings] : roots_) {
        site.turn_to(place.second);
        if (assigns_ && settings.algorithm == Algorithm::multicast && !settings.profile().group) {
            settings.group_address = take_address(groups.prefixes.empty() ? usual : groups.prefixes, taken);
            if (!settings.group_address) {
                site.refuse("", "switch.cepheus.prefix has no IPv4 address left for its group");
            }
        }
        site.give(place.first, std::move(settings));
    }
}

}  // namespace spindrift::apps::workload
