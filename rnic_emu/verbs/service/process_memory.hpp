// The memory of another process, reached by one system call for each batch.
#pragma once

#include <vector>

#include <sys/uio.h>

#include "rnic_emu/memory/host_memory.hpp"

namespace spindrift::rnic::verbs {

class ProcessMemory final : public HostMemory {
public:
    /// The tag of a region in our own memory: a send ring, for its inline data. It is only read.
    static constexpr std::uint32_t own_memory = 1;

    explicit ProcessMemory(pid_t pid) : pid_(pid) {}

    std::size_t gather(std::span<const Transfer> transfers) override;
    std::size_t scatter(std::span<const Transfer> transfers) override;

private:
    enum class Way : std::uint8_t { gather, scatter };

    std::size_t move(std::span<const Transfer> transfers, Way way);

    pid_t pid_;
    std::vector<iovec> local_;
    std::vector<iovec> remote_;
};

}  // namespace spindrift::rnic::verbs
