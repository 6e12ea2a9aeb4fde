#include "apps/workload/kinds/poisson/size_distribution.hpp"

#include <algorithm>
#include <cmath>

namespace spindrift::apps::workload {

std::uint64_t SizeDistribution::draw(Random& random) const {
    const double share = random.uniform();
    const auto above = std::ranges::upper_bound(points_, share, {}, &Point::share);
    double bytes = above->bytes;
    if (above != points_.begin()) {
        const Point& below = above[-1];
        bytes = std::lerp(below.bytes, above->bytes, (share - below.share) / (above->share - below.share));
    }
    return static_cast<std::uint64_t>(std::max(1LL, std::llround(bytes)));
}

double SizeDistribution::mean() const {
    double sum = 0;
    Point below{points_.front().bytes, 0};
    for (const Point& point : points_) {
        sum += std::max(1.0, (below.bytes + point.bytes) / 2) * (point.share - below.share);
        below = point;
    }
    return sum;
}

}  // namespace spindrift::apps::workload
