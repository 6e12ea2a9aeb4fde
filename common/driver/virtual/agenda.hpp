// The virtual clock's event queue: a fixed set of slots, each with one time.
#pragma once

#include <algorithm>
#include <bit>
#include <vector>

#include "common/core/hot_lines.hpp"
#include "common/core/time.hpp"

namespace spindrift {

/// A tournament tree. A key packs a time and its slot into one word, so a change is one pass from leaf to
/// root with no branch to mispredict, and equal times come in the order of their slots.
class Agenda {
public:
    using Slot = std::uint32_t;

    explicit Agenda(std::size_t slots = 0)
        : times_(std::bit_ceil(std::max<std::size_t>(slots, 2)), Time::never()),
          keys_(2 * times_.size(), unset),
          slot_bits_(std::countr_zero(times_.size())),
          horizon_((unset >> slot_bits_) - 1) {}

    /// `time` is not before the last that `next` has given.
    void set(Slot slot, Time time) {
        if (times_[slot] == time) {
            return;
        }
        times_[slot] = time;
        std::uint64_t* const keys = keys_.data();
        std::uint64_t least = key_of(slot);
        for (std::size_t node = times_.size() + slot; node > 1; node /= 2) {
            keys[node] = least;
            least = std::min(least, keys[node ^ 1]);
        }
        keys[1] = least;
    }

    Time earliest() const {
        if (is_near()) [[likely]] {
            return {origin_.ticks + (keys_[1] >> slot_bits_)};
        }
        return keys_[1] == unset ? Time::never() : std::ranges::min(times_);
    }

    /// The slot of `earliest`, which is not never. It stays set.
    Slot next() {
        if (!is_near()) [[unlikely]] {
            move_origin();
        }
        return static_cast<Slot>(keys_[1] & (times_.size() - 1));
    }

    /// Calls `visit(slot)` for each slot that is due by `last`, in their order.
    void for_each_due(Time last, auto visit) const {
        const std::uint64_t limit = std::min(last.ticks - origin_.ticks, horizon_);
        for (std::size_t node = 1; node != 0;) {
            const bool is_due = keys_[node] >> slot_bits_ <= limit;
            if (is_due && node < times_.size()) {
                node *= 2;
                continue;
            }
            if (is_due && times_[node - times_.size()] <= last) {
                visit(static_cast<Slot>(node - times_.size()));
            }
            node >>= std::countr_one(node);
            node += node != 0 ? 1 : 0;
        }
    }

    void list_hot(HotLines& hot) const {
        hot.add_elements(times_);
        hot.add_elements(keys_);
    }

private:
    static constexpr std::uint64_t unset = UINT64_MAX;

    bool is_near() const { return keys_[1] >> slot_bits_ < horizon_; }

    std::uint64_t key_of(Slot slot) const {
        const std::uint64_t key = std::min(times_[slot].ticks - origin_.ticks, horizon_) << slot_bits_ | slot;
        return times_[slot] == Time::never() ? unset : key;
    }

    /// Keys tell times apart only up to the horizon, which is minutes away even with a million slots.
    void move_origin() {
        origin_ = earliest();
        for (Slot slot = 0; slot < times_.size(); ++slot) {
            keys_[times_.size() + slot] = key_of(slot);
        }
        for (std::size_t node = times_.size() - 1; node > 0; --node) {
            keys_[node] = std::min(keys_[2 * node], keys_[2 * node + 1]);
        }
    }

    std::vector<Time> times_;
    std::vector<std::uint64_t> keys_;
    int slot_bits_;
    std::uint64_t horizon_;
    Time origin_;
};

}  // namespace spindrift
