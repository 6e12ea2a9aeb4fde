// The most memory that this process can get, and the most that it has had.
#pragma once

#include <cstdint>
#include <string_view>

namespace spindrift::os {

struct MemoryLimit {
    std::uint64_t bytes;
    /// What sets it, for a message.
    std::string_view source;
};

MemoryLimit memory_limit();

/// The most that has been resident. Unlike `getrusage`, it leaves out the process that started this one.
std::uint64_t peak_memory();

}  // namespace spindrift::os
