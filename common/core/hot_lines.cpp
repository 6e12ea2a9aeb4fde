#include "common/core/hot_lines.hpp"

namespace spindrift {

bool HotLines::add_bytes(const void* first, std::size_t length) {
    constexpr std::size_t most = 8192;
    if (length == 0 || length > most) {
        return false;
    }
    const std::size_t skew = reinterpret_cast<std::uintptr_t>(first) % cache_line;
    const std::byte* line = static_cast<const std::byte*>(first) - skew;
    for (std::size_t offset = 0; offset < skew + length; offset += cache_line) {
        if (lines_.empty() || lines_.back() != line + offset) {
            lines_.push_back(line + offset);
        }
    }
    return true;
}

}  // namespace spindrift
