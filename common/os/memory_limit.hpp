// The most memory that this process can get.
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

}  // namespace spindrift::os
