// The memory of a program's processes, reached by one system call for each batch.
#pragma once

#include <map>
#include <optional>
#include <utility>
#include <vector>

#include <sys/uio.h>

#include "rnic_emu/memory/host_memory.hpp"

namespace spindrift::rnic::verbs {

/// One of the processes that share an opened device. It is in the tag of that process's regions.
using Process = std::uint32_t;

class ProcessMemory final : public HostMemory {
public:
    /// The tag of a region in our own memory: a send ring, for its inline data. It is only read.
    static constexpr std::uint32_t own_memory = 1;
    // Bits of a region's tag, beside its process:
    static constexpr std::uint32_t shared = 1U << 31;
    static constexpr std::uint32_t written_by_peers = 1U << 30;

    static Process process_of(std::uint32_t tag) { return tag & ~(shared | written_by_peers); }

    static std::optional<std::uint64_t> read_word(pid_t pid, std::uint64_t address);

    Process add(pid_t pid);
    /// Its transfers fail from here on, since its pid may go to another.
    void remove(Process process) { pids_.erase(process); }
    /// 0 if its process has ended.
    pid_t pid_of(std::uint32_t tag) const;
    /// The tag with `written_by_peers` that has been scattered to since the last call. 0 unless there is one.
    std::uint32_t take_sole_target() { return std::exchange(sole_target_, std::nullopt).value_or(0); }

    std::size_t gather(std::span<const Transfer> transfers) override;
    std::size_t scatter(std::span<const Transfer> transfers) override;

private:
    enum class Way : std::uint8_t { gather, scatter };

    /// All of them have one tag.
    std::size_t move(std::span<const Transfer> transfers, Way way);

    std::map<Process, pid_t> pids_;
    Process last_process_ = own_memory;
    std::optional<std::uint32_t> sole_target_;
    std::vector<iovec> local_;
    std::vector<iovec> remote_;
};

}  // namespace spindrift::rnic::verbs
