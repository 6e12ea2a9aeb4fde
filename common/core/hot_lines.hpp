// The memory that an engine's packets touch, as a flat list.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "common/core/prefetch.hpp"
#include "common/core/ring_queue.hpp"

namespace spindrift {

/// In a large fabric a node's state has left the cache when its turn comes again, and the engine would find
/// it one pointer and one miss at a time. From a list it all comes at once. An address that has gone stale
/// does no harm.
class HotLines {
public:
    void clear() { lines_.clear(); }

    template <typename... T>
    void add(const T&... objects) {
        (add_bytes(&objects, sizeof objects), ...);
    }
    void add_line(const void* address) { lines_.push_back(static_cast<const std::byte*>(address)); }
    template <typename Range>
    bool add_elements(const Range& range) {
        return add_bytes(std::data(range), std::span{range}.size_bytes());
    }
    template <typename T>
    void add_front(const RingQueue<T>& queue) {
        add_bytes(queue.front_place(), queue.front_place() != nullptr ? sizeof(T) : 0);
    }
    /// The members of one object from `first` to `last`.
    template <typename First, typename Last>
    void add_between(const First& first, const Last& last) {
        add_bytes(&first,
                  reinterpret_cast<std::uintptr_t>(&last + 1) - reinterpret_cast<std::uintptr_t>(&first));
    }

    /// False for a table so large that a window's packets touch little of it.
    bool add_bytes(const void* first, std::size_t length);

    /// In the order of their adding, which is from the most used on.
    std::span<const std::byte* const> lines() const { return lines_; }

private:
    std::vector<const std::byte*> lines_;
};

}  // namespace spindrift
