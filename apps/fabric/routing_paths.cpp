#include "apps/fabric/routing_paths.hpp"

#include <algorithm>
#include <limits>
#include <map>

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

using Hops = std::vector<std::vector<Hop>>;

Hops hops_between_switches(const Topology& topology) {
    Hops hops(topology.switch_count());
    for (const Link& link : topology.links) {
        if (!topology.is_host(link.a.node)) {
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
void search(const Hops& hops, std::uint32_t source, std::vector<std::vector<Step>>& best) {
    constexpr std::uint32_t unreached = std::numeric_limits<std::uint32_t>::max();
    std::vector<std::uint32_t> distance(hops.size(), unreached);
    std::vector<std::uint32_t> queue{source};
    for (std::vector<Step>& steps : best) {
        steps.clear();
    }
    distance[source] = 0;
    best[source].emplace_back();
    for (std::size_t i = 0; i < queue.size(); ++i) {
        const std::uint32_t at = queue[i];
        for (const Hop& hop : hops[at]) {
            if (distance[hop.to] == unreached) {
                distance[hop.to] = distance[at] + 1;
                queue.push_back(hop.to);
            }
            if (distance[hop.to] > distance[at]) {
                for (const Step& before : best[at]) {
                    offer(best[hop.to], before, hop);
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
    std::vector<std::vector<Step>> best(hops.size());
    std::map<std::vector<PathTiming>, std::uint32_t> known;
    std::vector<PathTiming> paths;
    choice_of_pair_.reserve(leaf_count_ * leaf_count_);
    for (std::uint32_t source = 0; source < leaf_count_; ++source) {
        search(hops, source, best);
        for (std::uint32_t leaf = 0; leaf < leaf_count_; ++leaf) {
            paths.resize(best[leaf].size());
            for (std::size_t i = 0; i < paths.size(); ++i) {
                trace(best[leaf][i], paths[i]);
            }
            const auto [entry, is_new] =
                known.try_emplace(paths, static_cast<std::uint32_t>(choices_.size()));
            if (is_new) {
                choices_.push_back(paths);
            }
            choice_of_pair_.push_back(entry->second);
        }
    }
}

}  // namespace spindrift::apps
