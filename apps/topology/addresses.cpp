#include "apps/topology/addresses.hpp"

#include <algorithm>
#include <bit>

namespace spindrift::apps {
namespace {

struct Layout {
    std::uint32_t base;
    std::uint32_t space;
    std::uint32_t smallest_subnet;
    /// The offset of a subnet's first host. The gateway's is 1.
    std::uint32_t first_host;
};

/// The first that fits is taken. The last holds any fabric within the limits.
constexpr std::array<Layout, 3> layouts{
    {{0xc6120000, 1U << 16, 256, 10}, {0xc6120000, 1U << 16, 4, 2}, {0x0a000000, 1U << 24, 256, 10}}};

wire::IpPrefix prefix(std::uint32_t address, std::uint32_t subnet_size) {
    return {wire::IpAddress::from_v4(wire::Be32{address}),
            static_cast<std::uint8_t>(32 - std::countr_zero(subnet_size))};
}

/// Nothing if the fabric does not fit.
std::vector<wire::IpPrefix> assign(const Topology& topology, const Layout& layout) {
    std::vector<wire::IpPrefix> addresses(topology.host_count() + topology.leaf_count);
    std::uint32_t used = 0;
    for (NodeId leaf = topology.leaf(0); topology.is_leaf(leaf); ++leaf) {
        const std::vector<LinkId>& links = topology.nodes[leaf].links;
        const auto hosts = static_cast<std::uint32_t>(std::ranges::count_if(
            links, [&](LinkId id) { return topology.is_host(topology.links[id].a.node); }));
        // One more for the broadcast address.
        const std::uint32_t size =
            std::max(layout.smallest_subnet, std::bit_ceil(layout.first_host + hosts + 1));
        const std::uint32_t start = (used + size - 1) / size * size;
        used = start + size;
        if (used > layout.space) {
            return {};
        }
        addresses[leaf] = prefix(layout.base + start + 1, size);
        for (std::uint32_t port = 0; port < hosts; ++port) {
            addresses[topology.links[links[port]].a.node] =
                prefix(layout.base + start + layout.first_host + port, size);
        }
    }
    return addresses;
}

}  // namespace

AddressPlan::AddressPlan(const Topology& topology) {
    for (const auto* layout = layouts.begin(); layout != layouts.end() && addresses_.empty(); ++layout) {
        addresses_ = assign(topology, *layout);
    }
}

wire::MacAddress AddressPlan::mac(NodeId node) {
    const auto octet = [&](unsigned shift) { return static_cast<std::uint8_t>(node >> shift); };
    // The second octet sets these apart from the addresses of daemons, which may be attached to the fabric.
    return {{0x02, 0x53, 0, octet(16), octet(8), octet(0)}};
}

}  // namespace spindrift::apps
