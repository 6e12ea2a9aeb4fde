#include "common/core/histogram.hpp"

#include <cmath>

namespace spindrift {

void Histogram::merge(const Histogram& other) {
    if (other.count_ == 0) {
        return;
    }
    cover(other.first_bucket_);
    cover(other.first_bucket_ + other.counts_.size() - 1);
    for (std::size_t i = 0; i < other.counts_.size(); ++i) {
        counts_[other.first_bucket_ + i - first_bucket_] += other.counts_[i];
    }
    count_ += other.count_;
    sum_ += other.sum_;
    min_ = std::min(min_, other.min_);
    max_ = std::max(max_, other.max_);
}

std::uint64_t Histogram::percentile(double fraction) const {
    const auto rank = static_cast<std::uint64_t>(std::ceil(fraction * static_cast<double>(count_) - 1e-9));
    if (rank >= count_) {
        return max_;
    }
    std::size_t index = 0;
    for (std::uint64_t seen = counts_[0]; seen < rank;) {
        seen += counts_[++index];
    }
    const std::size_t bucket = first_bucket_ + index;
    const std::size_t shift = std::max<std::size_t>(bucket >> precision, 1) - 1;
    const std::uint64_t middle =
        ((bucket - (shift << precision)) << shift) + (std::uint64_t{1} << shift >> 1);
    return std::clamp(middle, min_, max_);
}

void Histogram::cover(std::size_t bucket) {
    if (counts_.empty()) {
        first_bucket_ = bucket;
    }
    if (bucket < first_bucket_) {
        counts_.insert(counts_.begin(), first_bucket_ - bucket, 0);
        first_bucket_ = bucket;
    }
    counts_.resize(std::max(counts_.size(), bucket - first_bucket_ + 1));
}

}  // namespace spindrift
