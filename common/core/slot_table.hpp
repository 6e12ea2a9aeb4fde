// Objects under small numbers, found by one index and reused as late as possible.
#pragma once

#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "common/core/hot_lines.hpp"

namespace spindrift::rnic {

template <typename T>
class SlotTable {
public:
    /// The slots from `first` up to but excluding `end` can be used.
    SlotTable(std::uint32_t first, std::uint32_t end) : first_(first), end_(end), next_(first) {}

    T* find(std::uint32_t slot) const { return slot < slots_.size() ? slots_[slot].object.get() : nullptr; }

    /// For a `find` that is to come.
    [[gnu::always_inline]] void prefetch(std::uint32_t slot) const {
        if (slot < slots_.size()) {
            __builtin_prefetch(&slots_[slot]);
        }
    }

    /// No slot from here on holds an object.
    std::uint32_t used_end() const { return static_cast<std::uint32_t>(slots_.size()); }

    /// Makes an object in the wanted slot, or in any. Empty if that is taken or the table is full.
    std::optional<std::uint32_t> insert(std::optional<std::uint32_t> wanted = std::nullopt) {
        const std::uint32_t slot = wanted ? *wanted : free_slot();
        if (slot < first_ || slot >= end_ || find(slot) != nullptr) {
            return std::nullopt;
        }
        if (slot >= slots_.size()) {
            slots_.resize(slot + 1);
        }
        slots_[slot].object = std::make_unique<T>();
        return slot;
    }

    /// From here on the slot goes only to one who wants it.
    void set_aside(std::uint32_t slot) { set_aside_.insert(slot); }

    void erase(std::uint32_t slot) {
        slots_[slot].object.reset();
        ++slots_[slot].generation;
        if (slot < next_) {
            freed_.push_back(slot);
        }
    }

    /// How often the slot has been freed. As part of a name, it keeps a stale name from finding a new object.
    std::uint32_t generation(std::uint32_t slot) const { return slots_[slot].generation; }

    /// False if they are too many.
    bool list_hot(HotLines& hot) const {
        if (!hot.add_elements(std::span{slots_}.subspan(std::min<std::size_t>(first_, slots_.size())))) {
            return false;
        }
        for (const Slot& slot : slots_) {
            hot.add_bytes(slot.object.get(), slot.object ? sizeof(T) : 0);
        }
        return true;
    }

private:
    struct Slot {
        std::unique_ptr<T> object;
        std::uint32_t generation = 0;
    };

    bool is_open(std::uint32_t slot) const { return find(slot) == nullptr && !set_aside_.contains(slot); }

    std::uint32_t free_slot() {
        while (!freed_.empty()) {
            if (const std::uint32_t slot = freed_.pop_front(); is_open(slot)) {
                return slot;
            }
        }
        while (next_ < end_) {
            if (const std::uint32_t slot = next_++; is_open(slot)) {
                return slot;
            }
        }
        return end_;
    }

    std::vector<Slot> slots_;
    RingQueue<std::uint32_t> freed_;
    std::set<std::uint32_t> set_aside_;
    std::uint32_t first_;
    std::uint32_t end_;
    std::uint32_t next_;  ///< No slot from here on has been handed out unasked.
};

}  // namespace spindrift::rnic
