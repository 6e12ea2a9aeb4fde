// A model of finite on-chip memory: a cache of QPs, whose misses stall the pipeline that touched them.
#pragma once

#include <array>
#include <utility>
#include <vector>

#include "common/core/random.hpp"
#include "common/core/time.hpp"

namespace spindrift::rnic::recovery {

enum class Pipeline : std::uint8_t { receive, transmit };

/// Victims are drawn at random. Least-recently-used would miss every time once QPs served in turn do not fit.
class ChipMemory {
public:
    ChipMemory(std::uint64_t capacity, Duration pcie_round_trip, std::uint64_t seed)
        : capacity_(capacity), pcie_round_trip_(pcie_round_trip), random_(seed) {}

    /// Connecting a QP brings it onto the chip.
    void add(std::uint32_t slot, std::uint32_t bytes);
    void remove(std::uint32_t slot);

    void touch(std::uint32_t slot, Pipeline pipeline) {
        if (slot < entries_.size() && entries_[slot].bytes > 0 && entries_[slot].place == absent) {
            load(slot);
            read_from_host(pipeline);
        }
    }

    void read_from_host(Pipeline pipeline) {
        ++misses_;
        Duration& stall = stalls_[static_cast<std::size_t>(pipeline)];
        stall = stall + pcie_round_trip_;
    }

    /// How long the pipeline has to stand still for its reads since the last call.
    Duration take_stall(Pipeline pipeline) {
        return std::exchange(stalls_[static_cast<std::size_t>(pipeline)], {});
    }

    std::uint64_t misses() const { return misses_; }

private:
    static constexpr std::uint32_t absent = UINT32_MAX;

    struct Entry {
        std::uint32_t bytes = 0;
        std::uint32_t place = absent;  ///< In `resident_`.
    };

    void load(std::uint32_t slot);
    void evict(std::uint32_t slot);

    std::uint64_t capacity_;
    std::uint64_t used_ = 0;
    std::uint64_t misses_ = 0;
    Duration pcie_round_trip_;
    std::array<Duration, 2> stalls_{};
    Random random_;
    std::vector<Entry> entries_;  ///< By QP slot.
    std::vector<std::uint32_t> resident_;
};

}  // namespace spindrift::rnic::recovery
