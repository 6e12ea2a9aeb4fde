// The rates and delays of the fastest among the shortest paths between every two leaves.
#pragma once

#include <set>

#include "apps/topology/topology.hpp"

namespace spindrift::apps {

struct PathTiming {
    /// Of each link, in order.
    std::vector<Rate> rates;
    Duration delay;

    auto operator<=>(const PathTiming&) const = default;
};

/// The shortest paths from one leaf to another.
struct Ways {
    /// One, unless the fastest depends on the message: a wider path may be a longer one.
    std::vector<PathTiming> fastest;
    /// No less than all of them carry together. Empty if there is only one.
    std::optional<Rate> width;

    auto operator<=>(const Ways&) const = default;
};

class FastestPaths {
public:
    /// More only occur where nearly every link has a rate and a delay of its own.
    static constexpr std::size_t max_choices = 16;

    /// A link without a rate is down.
    explicit FastestPaths(const Topology& topology);
    FastestPaths(FastestPaths&&) = default;

    /// The first call for a leaf searches from it, so a run pays only for the leaves that it uses.
    const Ways& between(std::uint32_t leaf_index, std::uint32_t other_index) const;

    struct Hop {
        std::uint32_t to;
        Rate rate;
        double bit_time;
        Duration delay;
    };
    /// By switch.
    using Hops = std::vector<std::vector<Hop>>;

private:
    Hops hops_;
    /// Few, since a regular fabric's pairs are alike.
    mutable std::set<Ways> choices_;
    mutable std::vector<std::vector<const Ways*>> ways_from_;
};

}  // namespace spindrift::apps
