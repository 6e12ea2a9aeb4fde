#include "apps/topology/routing_paths.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <span>

namespace spindrift::apps {
namespace {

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

struct Hop {
    std::uint32_t to;
    Rate rate;
    double bit_time;
    Duration delay;
};

/// What is known of the shortest paths to one switch.
struct Reach {
    std::vector<Step> best;
    /// Links that several paths share count once for each, so it can be too high.
    std::uint64_t width = 0;
    bool has_several = false;
};

using Hops = std::vector<std::vector<Hop>>;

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
void search(const Hops& hops, std::uint32_t source, std::vector<Reach>& reach) {
    constexpr std::uint32_t unreached = std::numeric_limits<std::uint32_t>::max();
    std::vector<std::uint32_t> distance(hops.size(), unreached);
    std::vector<std::uint32_t> queue{source};
    for (Reach& each : reach) {
        each.best.clear();
        each.width = 0;
        each.has_several = false;
    }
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

FastestPaths::FastestPaths(const Topology& topology) : leaf_count_(topology.leaf_count) {
    const Hops hops = hops_between_switches(topology);
    std::vector<Reach> reach(hops.size());
    std::map<Ways, std::uint32_t> known;
    Ways ways;
    choice_of_pair_.reserve(leaf_count_ * leaf_count_);
    for (std::uint32_t source = 0; source < leaf_count_; ++source) {
        search(hops, source, reach);
        for (const Reach& leaf : std::span{reach}.first(leaf_count_)) {
            ways.width = leaf.has_several ? std::optional{Rate{leaf.width}} : std::nullopt;
            ways.fastest.resize(leaf.best.size());
            for (std::size_t i = 0; i < leaf.best.size(); ++i) {
                trace(leaf.best[i], ways.fastest[i]);
            }
            const auto [entry, is_new] = known.try_emplace(ways, static_cast<std::uint32_t>(choices_.size()));
            if (is_new) {
                choices_.push_back(ways);
            }
            choice_of_pair_.push_back(entry->second);
        }
    }
}

}  // namespace spindrift::apps
