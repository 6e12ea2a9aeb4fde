// Which of a port's priorities sends next: the strict ones from the highest down, and then the weighted ones
// by their share of bytes.
#pragma once

#include <bit>

#include "common/net/pause.hpp"

namespace spindrift {

/// One port at one moment. Two of these show whether a priority has been starved in between.
struct PriorityProbe {
    /// Those that have frames to send, and are not paused.
    PrioritySet waiting = 0;
    /// How often each has sent so far.
    std::array<std::uint64_t, priority_count> turns{};
};

class PriorityArbiter {
public:
    static constexpr std::uint32_t max_weight = 1000;

    /// A weight for each priority, where 0 is strict. With none, all are strict.
    explicit PriorityArbiter(std::span<const std::uint32_t> weights = {}) {
        for (std::size_t priority = 0; priority < weights.size(); ++priority) {
            if (weights[priority] > 0) {
                cost_per_byte_[priority] = (1U << 20) / weights[priority];
                weighted_ |= 1U << priority;
            }
        }
    }

    bool is_weighted(Priority priority) const { return (weighted_ >> priority & 1) != 0; }

    /// For a `Claim`.
    std::uint16_t rank(Priority priority) const { return is_weighted(priority) ? 0 : priority + 1; }

    /// `ready` is not empty. A weighted priority then sends one frame, and is charged for it.
    Priority next(PrioritySet ready) const {
        if (const PrioritySet strict = ready & ~weighted_; strict != 0) [[likely]] {
            return static_cast<Priority>(std::bit_width(strict) - 1);
        }
        auto best = static_cast<Priority>(std::countr_zero(ready));
        for (PrioritySet rest = ready & (ready - 1); rest != 0; rest &= rest - 1) {
            const auto other = static_cast<Priority>(std::countr_zero(rest));
            best = lead_[other] <= lead_[best] ? other : best;
        }
        return best;
    }

    /// Start-time fair queueing, with tags kept relative to the frame in service so that they never wrap.
    /// A priority that was idle or paused has saved up nothing.
    void charge(Priority priority, std::uint32_t frame_length) {
        const std::uint64_t elapsed = lead_[priority];
        for (std::uint64_t& lead : lead_) {
            lead -= std::min(lead, elapsed);
        }
        lead_[priority] = std::uint64_t{wire::link_bytes(frame_length)} * cost_per_byte_[priority];
    }

private:
    PrioritySet weighted_ = 0;
    std::array<std::uint32_t, priority_count> cost_per_byte_{};
    std::array<std::uint64_t, priority_count> lead_{};
};

}  // namespace spindrift
