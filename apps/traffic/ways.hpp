// Chooses the way for each of a host's flows.
#pragma once

#include <map>
#include <memory>

#include "apps/traffic/flow.hpp"
#include "apps/traffic/nvlink.hpp"

namespace spindrift::apps::workload {

/// By the first address of each host that has two ports.
using SecondAddresses = std::map<wire::IpAddress, wire::IpAddress>;

struct Ways {
    /// One or two.
    std::vector<Way*> ports;
    std::unique_ptr<NvLink> nvlink;
    std::shared_ptr<const SecondAddresses> second_addresses;
    /// QPs take the ports in turn, at both ends, so two hosts below the same two leaves stay in one of them.
    std::size_t turn = 0;

    Flow& open(FlowSettings settings, FlowOwner& owner, std::size_t index) {
        if (nvlink && settings.may_use_nvlink && nvlink->reaches(settings.to)) {
            return nvlink->open(settings, owner, index);
        }
        const std::size_t port = turn++ % 2;
        if (port == 1 && second_addresses && second_addresses->contains(settings.to)) {
            settings.to = second_addresses->at(settings.to);
        }
        return ports[port % ports.size()]->open(settings, owner, index);
    }
};

}  // namespace spindrift::apps::workload
