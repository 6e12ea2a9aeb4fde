// Slowdowns in narrow groups of flow size, which page/sizes.js joins into the bins that its reader asks for.
#pragma once

#include <cstdint>
#include <map>

#include "apps/report/page.hpp"

namespace spindrift::apps::report {

class SizeGroups {
public:
    SizeGroups() = default;
    /// From what `data` gave.
    explicit SizeGroups(const Json& data);

    void add(std::uint64_t bytes, double slowdown, std::uint64_t times = 1);
    void merge(const SizeGroups& other);

    /// Bucket `i` holds the slowdowns from `base` to the power of `i * step` on. The step grows until all
    /// groups' `buckets` are within `most_cells`. In those, a negative number skips so many empty ones.
    Json data(std::size_t most_cells) const;

private:
    struct Group {
        std::uint64_t least_bytes = UINT64_MAX;
        double sum = 0;
        double max = 0;
        /// By their index at a step of 1.
        std::map<std::int64_t, std::uint64_t> buckets;
    };

    /// By the size that they go up to.
    std::map<std::uint64_t, Group> groups_;
    /// The coarsest of all that was merged.
    std::int64_t step_ = 1;
};

}  // namespace spindrift::apps::report
