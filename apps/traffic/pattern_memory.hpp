// Memory for verified transfers that stores nothing: reading it generates a pattern, and writing it compares
// with that pattern. So every byte is checked at its own address, at any message size and QP count.
#pragma once

#include <map>

#include "apps/traffic/rnic.hpp"
#include "common/core/slot_table.hpp"
#include "rnic_emu/memory/host_memory.hpp"

namespace spindrift::apps::workload {

/// A region's tag names its stream, and an address is an offset in that stream.
class PatternMemory final : public HostMemory {
public:
    /// The runs of written bytes behind a gap, in one stream and in all. A transfer that needs one more
    /// fails.
    static constexpr std::size_t max_islands = 1U << 16;
    static constexpr std::size_t max_islands_in_all = 1U << 19;

    std::uint32_t open(std::uint64_t seed);
    void close(std::uint32_t tag);

    /// The bytes that were written wrongly, and those of the first `length` that were never written.
    std::uint64_t corrupt_bytes(std::uint32_t tag, std::uint64_t length) const;

    std::size_t gather(std::span<const Transfer> transfers) override;
    std::size_t scatter(std::span<const Transfer> transfers) override;

private:
    struct Stream {
        std::uint64_t seed = 0;
        std::uint64_t wrong_bytes = 0;
        /// Everything before this has been written, and so have the ranges beyond it.
        std::uint64_t written = 0;
        std::map<std::uint64_t, std::uint64_t> islands;
    };

    bool mark_written(Stream& stream, std::uint64_t begin, std::uint64_t end);

    SlotTable<Stream> streams_{0, UINT32_MAX};
    std::size_t islands_ = 0;
};

}  // namespace spindrift::apps::workload
