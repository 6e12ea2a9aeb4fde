// The rates and delays of the fastest among the shortest paths between every two leaves.
#pragma once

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

    const Ways& between(std::uint32_t leaf_index, std::uint32_t other_index) const {
        return choices_[choice_of_pair_[leaf_index * leaf_count_ + other_index]];
    }

private:
    std::size_t leaf_count_;
    /// Few, since a regular fabric's pairs are alike.
    std::vector<Ways> choices_;
    std::vector<std::uint32_t> choice_of_pair_;
};

}  // namespace spindrift::apps
