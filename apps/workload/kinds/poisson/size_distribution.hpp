// Flow sizes that follow a CDF, which is linear between its points.
#pragma once

#include <vector>

#include "common/core/random.hpp"

namespace spindrift::apps::workload {

class SizeDistribution {
public:
    struct Point {
        double bytes = 0;
        /// The fraction of flows that are no longer.
        double share = 0;
    };

    /// Neither column falls, and the last share is 1. The first point's share of flows has exactly its size.
    explicit SizeDistribution(std::vector<Point> points) : points_(std::move(points)) {}

    /// Rounded to the nearest byte, and at least 1.
    std::uint64_t draw(Random& random) const;
    double mean() const;

private:
    std::vector<Point> points_;
};

}  // namespace spindrift::apps::workload
