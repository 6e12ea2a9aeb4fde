#include "apps/scenario/backlog.hpp"

#include <limits>
#include <map>
#include <utility>

#include "apps/topology/routing.hpp"

namespace spindrift::apps {
namespace {

/// Bytes of link time that are ready for a host at one moment.
struct Offer {
    NodeId from;
    Duration at;
    double bytes;
};

/// What the workloads offer to each host.
class Offers {
public:
    Offers(const WorkloadPlan& plan, std::uint32_t path_mtu) : path_mtu_(path_mtu), to_(plan.hosts.size()) {
        for (const WorkloadPlan::Host& host : plan.hosts) {
            hosts_.emplace(host.address, hosts_.size());
        }
        for (NodeId host = 0; host < plan.hosts.size(); ++host) {
            for (const workload::Settings& settings : plan.hosts[host].settings) {
                const bool is_read = settings.part->profile().op == workload::Op::read;
                settings.part->list_loads([&](const workload::Load& load) {
                    const NodeId peer = hosts_.at(load.peer);
                    offer(is_read ? peer : host, is_read ? host : peer, settings.start + load.due, load.size,
                          load.count);
                });
            }
        }
    }

    std::vector<Offer>& to(NodeId host) { return to_[host]; }

private:
    void offer(NodeId from, NodeId to, Duration at, std::uint64_t size, std::uint64_t count) {
        constexpr std::uint64_t framing = 86;
        const std::uint64_t each = size + (size / path_mtu_ + 1) * framing;
        to_[to].push_back({from, at, static_cast<double>(each) * static_cast<double>(count)});
    }

    std::uint32_t path_mtu_;
    std::map<wire::IpAddress, NodeId> hosts_;
    std::vector<std::vector<Offer>> to_;
};

double bytes_per_second(Rate rate) {
    return static_cast<double>(rate.bits_per_second) / 8;
}

/// The most that is ever offered and not yet sent.
double peak_of(std::vector<Offer>& offers, Rate rate) {
    std::ranges::stable_sort(offers, {}, &Offer::at);
    double peak = 0;
    double waiting = 0;
    Duration last;
    for (const Offer& offer : offers) {
        waiting = std::max(waiting - (offer.at - last).seconds() * bytes_per_second(rate), 0.0) + offer.bytes;
        last = offer.at;
        peak = std::max(peak, waiting);
    }
    return peak;
}

using BytesAt = std::map<NodeId, double>;

/// Adds what waits at other switches for one leaf to the links on its way, evenly among equal paths.
void spread(const Topology& topology, const Routing& routing, NodeId leaf, BytesAt bytes_at,
            std::vector<std::array<double, 2>>& on_link) {
    while (!bytes_at.empty()) {
        for (const auto& [node, bytes] : std::exchange(bytes_at, {})) {
            const std::vector<PortId> ports = routing.ports(node, leaf);
            for (const PortId port : ports) {
                const LinkId id = topology.nodes[node].links[port];
                const double share = bytes / static_cast<double>(ports.size());
                on_link[id][topology.links[id].a.node == node ? 0 : 1] += share;
                bytes_at[topology.links[id].peer_of(node).node] += share;
            }
        }
    }
}

}  // namespace

Duration longest_backlog(const Topology& topology, const WorkloadPlan& workloads,
                         const BacklogLimits& limits) {
    Offers offers{workloads, limits.path_mtu};
    std::vector<std::array<double, 2>> on_link(topology.links.size());
    std::map<NodeId, BytesAt> for_leaf;
    double between_racks = 0;
    for (NodeId host = 0; host < topology.machine_count(); ++host) {
        BytesAt from;
        for (const Offer& offer : offers.to(host)) {
            from[offer.from] =
                std::min(from[offer.from] + offer.bytes, static_cast<double>(limits.of_one_pair.count));
        }
        double sum = 0;
        for (const auto& [sender, bytes] : from) {
            sum += bytes;
        }
        const LinkId link = topology.nodes[host].links[0];
        const double waiting = on_link[link][1] = std::min(sum, peak_of(offers.to(host), limits.rates[link]));
        for (const auto& [sender, bytes] : from) {
            for_leaf[topology.leaf_of(host)][topology.leaf_of(sender)] += bytes * waiting / sum;
            between_racks += topology.leaf_of(host) != topology.leaf_of(sender) ? bytes : 0;
        }
    }
    const Routing routing{topology};
    for (auto& [leaf, bytes_at] : for_leaf) {
        spread(topology, routing, leaf, std::move(bytes_at), on_link);
    }
    // Flows can collide on one path, however many there are.
    const double collision = std::min(between_racks, static_cast<double>(limits.of_one_pair.count));
    double longest = 0;
    for (LinkId link = 0; link < on_link.size(); ++link) {
        const double even = std::ranges::max(on_link[link]);
        const bool is_among_paths = even > 0 && !topology.is_host(topology.links[link].a.node);
        const double bytes = std::min(std::max(even, is_among_paths ? collision : 0),
                                      static_cast<double>(limits.of_all.count));
        longest = std::max(longest, bytes / bytes_per_second(limits.rates[link]));
    }
    constexpr double most_seconds = 30;
    return microseconds(static_cast<std::int64_t>(std::min(longest, most_seconds) * 1e6));
}

}  // namespace spindrift::apps
