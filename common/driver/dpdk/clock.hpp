// The live clock: the TSC as `Time`.
#pragma once

#include <chrono>

#include <rte_cycles.h>

#include "common/core/time.hpp"

namespace spindrift::dpdk {

class TscClock {
public:
    /// The TSC and the kernel's clock at one moment.
    struct Sample {
        std::uint64_t cycles;
        std::chrono::steady_clock::time_point time;

        static Sample take();
    };

    TscClock(std::uint64_t cycles_per_second, std::uint64_t zero)
        : zero_(zero),
          scale_(static_cast<std::uint64_t>((__uint128_t{Duration::ticks_per_second} << fraction_bits) /
                                            cycles_per_second)) {}

    /// A clock that starts now, at the rate that the TSC has kept since `earlier`. Where the CPU does not
    /// state its rate, DPDK's own estimate is rounded to 10 MHz, which would show in every result.
    static TscClock calibrated_since(const Sample& earlier);

    Time now() const { return at(rte_rdtsc()); }

    Time at(std::uint64_t cycles) const {
        // Another CPU's counter may be a few cycles behind the one that gave the zero.
        const std::uint64_t elapsed = cycles > zero_ ? cycles - zero_ : 0;
        return {static_cast<std::uint64_t>(__uint128_t{elapsed} * scale_ >> fraction_bits)};
    }

private:
    static constexpr unsigned fraction_bits = 40;

    std::uint64_t zero_;
    std::uint64_t scale_;
};

}  // namespace spindrift::dpdk
