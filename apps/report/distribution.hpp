// A distribution as a page holds it: by its percentiles, which can be pooled over runs.
#pragma once

#include <cstdint>

#include "apps/report/page.hpp"

namespace spindrift::apps::report {

/// The rank, from 1, of the sample that is at this percentile.
constexpr std::uint64_t nearest_rank(std::uint64_t count, std::uint64_t per_mille) {
    return std::max<std::uint64_t>((count * per_mille + 999) / 1000, 1);
}

class Distribution {
public:
    Distribution() = default;
    /// From the `percentiles` of `count` samples. Each stands for the samples since the one before it.
    Distribution(const Json& percentiles, std::uint64_t count);

    void add(double value, std::uint64_t times = 1);
    void merge(const Distribution& other);

    std::uint64_t count() const { return count_; }
    /// Pairs of a value and a percentile, by nearest rank as in summary.json. Finer above the 99th.
    Json percentiles();

private:
    /// Each with how often it came.
    std::vector<std::pair<double, std::uint64_t>> values_;
    std::uint64_t count_ = 0;
};

}  // namespace spindrift::apps::report
