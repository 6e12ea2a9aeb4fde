// Percentiles of any number of samples in bounded memory. The mean, the least and the most are exact.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <vector>

namespace spindrift {

/// Each power of two has 1,024 buckets, so a percentile is within 0.05% of a sample.
class Histogram {
public:
    void add(std::uint64_t value, std::uint64_t times = 1) {
        const std::size_t bucket = bucket_of(value);
        if (bucket - first_bucket_ >= counts_.size()) [[unlikely]] {
            cover(bucket);
        }
        counts_[bucket - first_bucket_] += times;
        count_ += times;
        sum_ += __uint128_t{value} * times;
        min_ = std::min(min_, value);
        max_ = std::max(max_, value);
    }

    void merge(const Histogram& other);

    std::uint64_t count() const { return count_; }

    // There is at least one sample.
    double mean() const { return static_cast<double>(sum_) / static_cast<double>(count_); }
    std::uint64_t min() const { return min_; }
    std::uint64_t max() const { return max_; }
    /// By nearest rank; `fraction` is from 0 to 1.
    std::uint64_t percentile(double fraction) const;

private:
    static constexpr unsigned precision = 10;

    static std::size_t bucket_of(std::uint64_t value) {
        const auto shift = static_cast<std::size_t>(std::bit_width(value >> (precision + 1)));
        return (shift << precision) + (value >> shift);
    }

    void cover(std::size_t bucket);

    std::vector<std::uint64_t> counts_;
    std::size_t first_bucket_ = 0;
    std::uint64_t count_ = 0;
    __uint128_t sum_ = 0;
    std::uint64_t min_ = UINT64_MAX;
    std::uint64_t max_ = 0;
};

}  // namespace spindrift
