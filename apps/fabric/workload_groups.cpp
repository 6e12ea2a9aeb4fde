// Chooses the addresses of the groups that a scenario's broadcasts register.
#include <set>

#include "apps/fabric/workloads.hpp"

namespace spindrift::apps {
namespace {

using rnic::workload::BroadcastSettings;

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

void assign_group_addresses(WorkloadPlan& plan, const GroupSpace& groups, config::Document& document) {
    std::set<wire::IpAddress> taken(groups.gateways.begin(), groups.gateways.end());
    std::vector<rnic::workload::Settings*> multicasts;
    for (WorkloadPlan::Host& host : plan.hosts) {
        taken.insert(host.address);
        for (rnic::workload::Settings& workload : host.settings) {
            const auto* broadcast = std::get_if<BroadcastSettings>(&workload.kind);
            if (broadcast != nullptr && broadcast->algorithm == rnic::workload::Algorithm::multicast) {
                multicasts.push_back(&workload);
            }
        }
    }
    GroupUsers users;
    for (const rnic::workload::Settings* workload : multicasts) {
        users.add(*workload, document);
        if (const auto address = group_address_of(*workload); address && !taken.insert(*address).second) {
            document.error({"workload", workload->name, "group_address"},
                           "this is the address of a host or of a leaf");
        }
    }
    for (const MulticastGroup& group : groups.declared) {
        taken.insert(group.address);
    }
    const std::array usual{*wire::IpPrefix::parse(default_group_prefix)};
    for (rnic::workload::Settings* workload : multicasts) {
        if (group_address_of(*workload)) {
            continue;
        }
        const auto address = take_address(groups.prefixes.empty() ? usual : groups.prefixes, taken);
        if (!address) {
            document.error({"workload", workload->name},
                           "switch.cepheus.prefix has no IPv4 address left for its group");
        }
        std::get<BroadcastSettings>(workload->kind).group_address = address;
    }
}

}  // namespace spindrift::apps
