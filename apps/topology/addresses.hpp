// The addresses of a fabric: a MAC for every node, a subnet for every leaf, and an address in it for each
// host.
#pragma once

#include "apps/topology/topology.hpp"
#include "common/wire/address.hpp"

namespace spindrift::apps {

/// The subnets are in 198.18.0.0/16, which leaves 198.19.0.0/16 to multicast groups. A fabric that is too
/// large for that is in 10.0.0.0/8.
class AddressPlan {
public:
    explicit AddressPlan(const Topology& topology);

    static wire::MacAddress mac(NodeId node);

    /// With the length of its subnet. A leaf's is the gateway of its hosts. Other switches have none.
    const wire::IpPrefix& address(NodeId host_or_leaf) const { return addresses_[host_or_leaf]; }

private:
    std::vector<wire::IpPrefix> addresses_;
};

}  // namespace spindrift::apps
