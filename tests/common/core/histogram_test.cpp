#include "common/core/histogram.hpp"

#include <gtest/gtest.h>

#include "common/core/random.hpp"

namespace spindrift {
namespace {

TEST(Histogram, PercentilesAreWithinTheirStatedErrorOverAnyRange) {
    Random random{1};
    std::vector<std::uint64_t> samples(10'000);
    Histogram all;
    Histogram odd;
    for (std::size_t i = 0; i < samples.size(); ++i) {
        samples[i] = random.next() >> random.below(64);
        (i % 2 == 0 ? all : odd).add(samples[i]);
    }
    all.merge(odd);
    std::ranges::sort(samples);
    for (const std::size_t rank : {1, 100, 5000, 9500, 9990, 10'000}) {
        const auto exact = static_cast<double>(samples[rank - 1]);
        EXPECT_NEAR(static_cast<double>(all.percentile(static_cast<double>(rank) / 10'000)), exact,
                    exact * 0.0005);
    }
    EXPECT_EQ(all.max(), samples.back());
}

}  // namespace
}  // namespace spindrift
