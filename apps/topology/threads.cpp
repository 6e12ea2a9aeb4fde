#include "apps/topology/threads.hpp"

#include <algorithm>

namespace spindrift::apps {

std::size_t threads_worth_using(const Topology& topology, std::size_t cpus) {
    constexpr std::size_t links_per_thread = 96;
    return std::clamp<std::size_t>(topology.links.size() / links_per_thread, 1, cpus);
}

/// Each switch in turn goes to the thread with the fewest ports. So neighbouring racks, which a workload
/// tends to use together, are on different threads. Hosts stay with their leaf if there are leaves enough,
/// since a frame that changes threads changes caches.
std::vector<std::uint16_t> deal_nodes(const Topology& topology, std::size_t threads) {
    // A NIC does about as much for a packet as two ports of a switch.
    constexpr std::size_t host_weight = 2;
    const bool keeps_racks = topology.leaf_count >= 2 * threads;
    std::vector<std::uint16_t> dealt(topology.node_count());
    std::vector<std::size_t> loads(threads);
    const auto lightest = [&] {
        return static_cast<std::uint16_t>(std::ranges::min_element(loads) - loads.begin());
    };
    for (NodeId node = topology.host_count(); node < topology.node_count(); ++node) {
        loads[dealt[node] = lightest()] += topology.nodes[node].links.size();
        for (const LinkId link : topology.nodes[node].links) {
            if (const NodeId peer = topology.links[link].a.node; topology.is_host(peer)) {
                loads[dealt[peer] = keeps_racks ? dealt[node] : lightest()] += host_weight;
            }
        }
    }
    return dealt;
}

}  // namespace spindrift::apps
