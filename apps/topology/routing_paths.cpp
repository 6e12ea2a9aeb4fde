#include "apps/topology/routing_paths.hpp"

#include <algorithm>
#include <limits>
#include <span>

namespace spindrift::apps {
namespace {

using Hop = FastestPaths::Hop;
using Hops = FastestPaths::Hops;

/// What makes a path slow: the time of a bit on its narrowest link and on all of them, and its delay.
struct Cost {
    double bottleneck = 0;
    double serialisation = 0;
    Duration delay;

    bool is_no_worse_than(const Cost& other) const {
        return bottleneck <= other.bottleneck && serialisation <= other.serialisation && delay <= other.delay;
    }
};

/// A path, as its last link and the path before that.
struct Step {
    Cost cost;
    Rate rate;
    const Step* before = nullptr;
};

/// What is known of the shortest paths to one switch.
struct Reach {
    std::vector<Step> best;
    /// Links that several paths share count once for each, so it can be too high.
    std::uint64_t width = 0;
    bool has_several = false;
};

Hops hops_between_switches(const Topology& topology) {
    Hops hops(topology.switch_count());
    for (const Link& link : topology.links) {
        if (!topology.is_host(link.a.node) && link.rate > Rate{}) {
            const std::uint32_t a = link.a.node - topology.host_count();
            const std::uint32_t b = link.b.node - topology.host_count();
            const double bit_time = 1 / link.rate.gbps();
            hops[a].push_back({b, link.rate, bit_time, link.delay});
            hops[b].push_back({a, link.rate, bit_time, link.delay});
        }
    }
    return hops;
}

void offer(std::vector<Step>& best, const Step& before, const Hop& hop) {
    const Cost cost{std::max(before.cost.bottleneck, hop.bit_time), before.cost.serialisation + hop.bit_time,
                    before.cost.delay + hop.delay};
    for (const Step& known : best) {
        if (known.cost.is_no_worse_than(cost)) {
            return;
        }
    }
    std::erase_if(best, [&](const Step& known) { return cost.is_no_worse_than(known.cost); });
    if (best.size() < FastestPaths::max_choices) {
        best.push_back({cost, hop.rate, &before});
    }
}

/// Breadth first, so a switch's paths are final before any other points at them.
std::vector<Reach> search(const Hops& hops, std::uint32_t source) {
    constexpr std::uint32_t unreached = std::numeric_limits<std::uint32_t>::max();
    std::vector<std::uint32_t> distance(hops.size(), unreached);
    std::vector<std::uint32_t> queue{source};
    std::vector<Reach> reach(hops.size());
    distance[source] = 0;
    reach[source].best.emplace_back();
    reach[source].width = UINT64_MAX;
    for (std::size_t i = 0; i < queue.size(); ++i) {
        const std::uint32_t at = queue[i];
        for (const Hop& hop : hops[at]) {
            if (distance[hop.to] == unreached) {
                distance[hop.to] = distance[at] + 1;
                queue.push_back(hop.to);
            }
            if (distance[hop.to] > distance[at]) {
                Reach& next = reach[hop.to];
                next.has_several |= reach[at].has_several || next.width > 0;
                next.width += std::min(reach[at].width, hop.rate.bits_per_second);
                for (const Step& before : reach[at].best) {
                    offer(next.best, before, hop);
                }
            }
        }
    }
    return reach;
}

void trace(const Step& last, PathTiming& path) {
    path.delay = last.cost.delay;
    path.rates.clear();
    for (const Step* step = &last; step->before != nullptr; step = step->before) {
        path.rates.push_back(step->rate);
    }
    std::ranges::reverse(path.rates);
}

}  // namespace

FastestPaths::FastestPaths(const Topology& topology)
    : hops_(hops_between_switches(topology)), ways_from_(topology.leaf_count) {}

const Ways& FastestPaths::between(std::uint32_t leaf_index, std::uint32_t other_index) const {
    std::vector<const Ways*>& row = ways_from_[leaf_index];
    if (row.empty()) {
        const std::vector<Reach> reach = search(hops_, leaf_index);
        Ways ways;
        for (const Reach& leaf : std::span{reach}.first(ways_from_.size())) {
            ways.width = leaf.has_several ? std::optional{Rate{leaf.width}} : std::nullopt;
            ways.fastest.resize(leaf.best.size());
            for (std::size_t i = 0; i < leaf.best.size(); ++i) {
                trace(leaf.best[i], ways.fastest[i]);
            }
            row.push_back(&*choices_.insert(ways).first);
        }
    }
    return *row[other_index];
}

}  // namespace spindrift::apps
