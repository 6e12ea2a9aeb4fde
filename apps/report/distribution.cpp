#include "apps/report/distribution.hpp"

#include <algorithm>
#include <cmath>

#include <nlohmann/json.hpp>

namespace spindrift::apps::report {

Distribution::Distribution(const Json& percentiles, std::uint64_t count) {
    for (const Json& point : percentiles) {
        const auto per_mille = static_cast<std::uint64_t>(std::lround(point.at(1).get<double>() * 10));
        add(point.at(0), std::max(nearest_rank(count, per_mille), count_) - count_);
    }
}

void Distribution::add(double value, std::uint64_t times) {
    if (times > 0) {
        values_.emplace_back(value, times);
        count_ += times;
    }
}

void Distribution::merge(const Distribution& other) {
    values_.insert(values_.end(), other.values_.begin(), other.values_.end());
    count_ += other.count_;
}

Json Distribution::percentiles() {
    std::ranges::sort(values_);
    Json points = Json::array();
    std::size_t index = 0;
    std::uint64_t below = 0;
    for (std::uint64_t per_mille = 0; count_ > 0 && per_mille <= 1000;
         per_mille += per_mille < 990 ? 10 : 1) {
        while (index + 1 < values_.size() &&
               below + values_[index].second < nearest_rank(count_, per_mille)) {
            below += values_[index++].second;
        }
        points.push_back({rounded(values_[index].first), static_cast<double>(per_mille) / 10});
    }
    return points;
}

}  // namespace spindrift::apps::report
