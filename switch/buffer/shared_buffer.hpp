// Decides which packets may wait, in the share of the switch's buffer that one shard has.
#pragma once

#include <algorithm>
#include <cstdint>

namespace spindrift::switching {

/// Counted both ways: bytes are the switch's model, and packets are what the driver's pool can run out of.
struct Occupancy {
    std::uint64_t bytes = 0;
    std::uint64_t packets = 0;
};

/// A queue may grow while it is smaller than what is free: a dynamic threshold with an alpha of 1. So one
/// stalled queue stops at half of the buffer, and an empty queue is refused only when nothing is left.
class SharedBuffer {
public:
    explicit SharedBuffer(Occupancy capacity)
        : capacity_(capacity), half_{capacity.bytes / 2, capacity.packets / 2} {}

    /// Charges a packet that is to join `queue`, unless it is refused.
    [[gnu::always_inline]] bool admit(Occupancy queue, std::uint32_t length) {
        const Occupancy after{used_.bytes + length, used_.packets + 1};
        // Up to half full, no queue can have reached its threshold.
        if (after.bytes > half_.bytes || after.packets > half_.packets) [[unlikely]] {
            if (after.bytes > capacity_.bytes || after.packets > capacity_.packets ||
                queue.bytes > capacity_.bytes - after.bytes ||
                queue.packets > capacity_.packets - after.packets) {
                return false;
            }
        }
        used_ = after;
        return true;
    }

    void release(Occupancy leaving) {
        peak_bytes_ = peak_bytes();
        used_.bytes -= leaving.bytes;
        used_.packets -= leaving.packets;
    }

    Occupancy used() const { return used_; }
    std::uint64_t peak_bytes() const { return std::max(peak_bytes_, used_.bytes); }

private:
    Occupancy used_;
    Occupancy capacity_;
    Occupancy half_;
    std::uint64_t peak_bytes_ = 0;  ///< As of the last release: a peak can only end there.
};

}  // namespace spindrift::switching
