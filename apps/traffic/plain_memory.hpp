// Real memory for unverified transfers. All of them share one window, in which longer messages wrap around,
// so that no message's length decides what is committed.
#pragma once

#include "apps/traffic/rnic.hpp"
#include "common/core/units.hpp"
#include "rnic_emu/memory/host_memory.hpp"

namespace spindrift::apps::workload {

/// Pages are added as packets need them, which spreads that work over the transfer.
class PlainMemory final : public HostMemory {
public:
    static constexpr std::uint64_t window = mebibytes(32).count;

    PlainMemory() = default;
    PlainMemory(const PlainMemory&) = delete;
    PlainMemory& operator=(const PlainMemory&) = delete;
    ~PlainMemory() override;

    /// For a buffer of this length. False if the system has no room.
    bool open(std::uint64_t length);
    void close(std::uint64_t length);

    std::size_t gather(std::span<const Transfer> transfers) override;
    std::size_t scatter(std::span<const Transfer> transfers) override;

private:
    std::byte* pages_ = nullptr;
    /// The open buffers that reach beyond the pages which stay.
    std::size_t long_buffers_ = 0;
    /// The pages before this have been written.
    std::uint64_t written_ = 0;
};

}  // namespace spindrift::apps::workload
