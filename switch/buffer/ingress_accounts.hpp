// What each ingress port and lossless priority holds in the switch, and when it is paused and resumed.
#pragma once

#include "common/core/hot_lines.hpp"
#include "switch/api/counters.hpp"
#include "switch/buffer/plan.hpp"

namespace spindrift::switching {

/// A lossless frame is charged to the port that it came in by until it has left the switch, by whichever
/// shard. An account takes shared space up to its threshold. Then it is paused, and takes its headroom.
class IngressAccounts {
public:
    struct Admission {
        bool is_admitted;
        /// For the first time, or again because the peer has not stopped.
        bool must_pause;
    };

    IngressAccounts(const Settings& settings, const BufferPlan& plan, ShardId shard, SharedBuffer& buffer);

    /// Charges frames that all stay below the threshold, or none. One that does not is for
    /// `admit_above_threshold`.
    [[gnu::always_inline]] bool admit(PortId port, Priority priority, Occupancy frames) {
        Account& account = accounts_[port][priority];
        const Occupancy free = buffer_.free();
        const std::int64_t threshold = threshold_at(static_cast<std::int64_t>(free.bytes - frames.bytes));
        const Occupancy held = account.held + frames;
        // Packets only guard the driver's pool, so their alpha is 1.
        if (static_cast<std::int64_t>(held.bytes) > threshold ||
            held.packets + frames.packets > free.packets || account.is_paused) [[unlikely]] {
            return false;
        }
        account.hold(held, threshold);
        buffer_.take(frames);
        return true;
    }

    void set_alpha(const Settings& settings, ShardId shard);

    Admission admit_above_threshold(PortId port, Priority priority, std::uint32_t length);

    /// While it is set, frames are multicast copies, which no link brought. Above the threshold they take
    /// what shared space is free, since one packet's copies can be more than all of the headroom.
    void set_copying(bool is_copying) { is_copying_ = is_copying; }

    /// True if the port's priority is to be resumed.
    bool release(PortId port, Priority priority, Occupancy leaving) {
        Account& account = accounts_[port][priority];
        account.held -= leaving;
        if (account.is_paused) [[unlikely]] {
            return release_paused(account, limits_[port], leaving);
        }
        buffer_.release(leaving);
        return false;
    }

    /// Whether it is paused, and would have to be even without `apart`.
    bool is_over(PortId port, Priority priority, Occupancy apart) const {
        const Account& account = accounts_[port][priority];
        const Occupancy rest = account.held - apart;
        const Occupancy free = buffer_.free();
        return account.is_paused && rest.packets > 0 &&
               (static_cast<std::int64_t>(rest.bytes) > threshold_at(static_cast<std::int64_t>(free.bytes)) ||
                rest.packets >= free.packets);
    }

    /// In an otherwise empty buffer.
    std::uint64_t highest_threshold() const;

    void report(PortId port, Priority priority, QueueCounters& counters) const;
    void list_hot(HotLines& hot) const;

private:
    static constexpr unsigned fraction_bits = 16;

    struct alignas(64) Account {
        Occupancy held;
        /// A part of `held`, and empty unless it is paused.
        Occupancy in_headroom;
        std::uint64_t peak_bytes = 0;
        std::int64_t threshold_at_peak = 0;
        std::uint64_t bytes_since_pause = 0;
        bool is_paused = false;

        void hold(Occupancy total, std::int64_t threshold) {
            held = total;
            if (total.bytes > peak_bytes) [[unlikely]] {
                peak_bytes = total.bytes;
                threshold_at_peak = threshold;
            }
        }
    };

    struct Limits {
        Headroom headroom;
        std::uint32_t max_frame_length = 0;
    };

    std::int64_t threshold_at(std::int64_t free_bytes) const { return free_bytes * alpha_ >> fraction_bits; }
    bool release_paused(Account& account, const Limits& limits, Occupancy leaving);

    SharedBuffer& buffer_;
    std::int64_t alpha_ = 0;  ///< With `fraction_bits`.
    std::vector<std::array<Account, priority_count>> accounts_;
    std::vector<Limits> limits_;
    bool is_copying_ = false;
};

}  // namespace spindrift::switching
