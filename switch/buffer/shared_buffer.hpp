// Decides which packets may wait, in the share of the switch's buffer that one shard has.
#pragma once

#include <algorithm>
#include <cstdint>

namespace spindrift::switching {

/// Counted both ways: bytes are the switch's model, and packets are what the driver's pool can run out of.
struct Occupancy {
    std::uint64_t bytes = 0;
    std::uint64_t packets = 0;

    Occupancy operator+(Occupancy other) const { return {bytes + other.bytes, packets + other.packets}; }
    Occupancy operator-(Occupancy other) const { return {bytes - other.bytes, packets - other.packets}; }
    Occupancy& operator+=(Occupancy other) { return *this = *this + other; }
    Occupancy& operator-=(Occupancy other) { return *this = *this - other; }
};

/// What already waits where a packet is to go.
struct Backlog {
    Occupancy queue;
    Occupancy port;
};

/// The shared space. `IngressAccounts` admits lossless frames to it, and keeps the headroom apart.
///
/// Lossy queues have dynamic thresholds: a queue may grow to what is free, and a port's queues together to
/// four times that. So a stalled queue stops at half of the buffer, and a stalled port at four fifths. An
/// empty queue is refused only when nothing is left, so that one priority cannot shut out another.
class SharedBuffer {
public:
    explicit SharedBuffer(Occupancy capacity)
        : capacity_(capacity), half_{capacity.bytes / 2, capacity.packets / 2} {}

    /// Charges a packet, unless it is refused. `backlog()` is asked only when the buffer is filling.
    template <typename GetBacklog>
    [[gnu::always_inline]] bool admit(std::uint32_t length, GetBacklog backlog) {
        const Occupancy after{used_.bytes + length, used_.packets + 1};
        // Up to half full, no queue can have reached its threshold.
        if ((after.bytes > half_.bytes || after.packets > half_.packets) && !fits(length, backlog()))
            [[unlikely]] {
            return false;
        }
        used_ = after;
        return true;
    }

    /// Charges a packet that is known to fit.
    void take(std::uint32_t length) { take({length, 1}); }
    void take(Occupancy packets) { used_ += packets; }

    void release(Occupancy leaving) {
        peak_bytes_ = peak_bytes();
        used_ -= leaving;
    }

    /// Headroom is not shared, and counts only towards the peak.
    void take_headroom(std::uint32_t length) { headroom_bytes_ += length; }
    void release_headroom(Occupancy leaving) {
        peak_bytes_ = peak_bytes();
        headroom_bytes_ -= leaving.bytes;
    }

    Occupancy capacity() const { return capacity_; }
    Occupancy used() const { return used_; }
    Occupancy free() const { return capacity_ - used_; }
    std::uint64_t peak_bytes() const { return std::max(peak_bytes_, used_.bytes + headroom_bytes_); }

private:
    static constexpr std::uint64_t port_alpha = 4;

    [[gnu::noinline]] bool fits(std::uint32_t length, const Backlog& ahead) const {
        const auto fits_in = [&](std::uint64_t Occupancy::* unit, std::uint64_t size) {
            const std::uint64_t free = capacity_.*unit - used_.*unit;
            return size <= free && ahead.queue.*unit <= free - size &&
                   (ahead.port.*unit / port_alpha <= free - size || ahead.queue.packets == 0);
        };
        return fits_in(&Occupancy::bytes, length) && fits_in(&Occupancy::packets, 1);
    }

    Occupancy used_;
    Occupancy capacity_;
    Occupancy half_;
    std::uint64_t headroom_bytes_ = 0;
    std::uint64_t peak_bytes_ = 0;  ///< As of the last release: a peak can only end there.
};

}  // namespace spindrift::switching
