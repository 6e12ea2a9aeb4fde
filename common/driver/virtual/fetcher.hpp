// Brings the next node's memory into the cache while this one runs.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "common/core/prefetch.hpp"

namespace spindrift {

/// A CPU drops prefetches that come faster than memory answers. So each event asks for a few lines.
class Fetcher {
public:
    using Line = const std::byte*;

    void add(std::span<const Line> lines) { std::ranges::copy(lines, extend(lines.size())); }
    void add_lines_of(std::span<const std::byte> bytes) {
        for (std::size_t offset = 0; offset < bytes.size(); offset += cache_line) {
            *extend(1) = &bytes[offset];
        }
    }

    void spread_over(std::size_t steps) {
        constexpr std::size_t most = 16;
        pace_ = std::min(end_ / steps + 1, most);
    }

    [[gnu::always_inline]] void step() {
        if (next_ == end_) {
            return;
        }
        const Line* const lines = lines_.data();
        const std::size_t stop = std::min(next_ + pace_, end_);
        for (std::size_t index = next_; index < stop; ++index) {
            __builtin_prefetch(lines[index]);
        }
        next_ = stop;
    }

    void finish() {
        pace_ = end_;
        step();
        next_ = end_ = 0;
    }

private:
    Line* extend(std::size_t count) {
        end_ += count;
        if (end_ > lines_.size()) [[unlikely]] {
            lines_.resize(end_ * 2);
        }
        return lines_.data() + end_ - count;
    }

    std::vector<Line> lines_;
    std::size_t next_ = 0;
    std::size_t end_ = 0;
    std::size_t pace_ = 0;
};

}  // namespace spindrift
