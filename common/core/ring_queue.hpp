// A first-in, first-out queue in one array, for a single thread.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <memory>

namespace spindrift {

/// Starts with no memory and doubles when full, so thousands of idle queues cost nothing and a busy one
/// stops allocating once it has seen its peak. `reserve` rules allocation out.
template <typename T>
class RingQueue {
public:
    bool empty() const { return head_ == tail_; }
    std::uint32_t size() const { return tail_ - head_; }

    /// Counted from the front.
    T& operator[](std::uint32_t index) { return slots_[(head_ + index) & (capacity_ - 1)]; }
    const T& operator[](std::uint32_t index) const { return slots_[(head_ + index) & (capacity_ - 1)]; }
    T& front() { return (*this)[0]; }
    const T& front() const { return (*this)[0]; }
    /// Where the front is or will be. Null before the first element.
    const T* front_place() const { return capacity_ != 0 ? &front() : nullptr; }
    T& back() { return (*this)[size() - 1]; }

    T& push_back(const T& value) { return grow_back() = value; }

    /// Adds an element whose value is left over from before, for the caller to fill in.
    T& grow_back() {
        if (size() == capacity_) [[unlikely]] {
            reserve(std::max(capacity_ * 2, 4U));
        }
        return slots_[tail_++ & (capacity_ - 1)];
    }

    T pop_front() { return slots_[head_++ & (capacity_ - 1)]; }
    void drop_front(std::uint32_t count = 1) { head_ += count; }
    void drop_back(std::uint32_t count = 1) { tail_ -= count; }

    /// Also starts over at the first slot, which keeps a queue that is often empty in one cache line.
    void clear() { head_ = tail_ = 0; }

    [[gnu::noinline]] void reserve(std::uint32_t count) {
        if (count <= capacity_) {
            return;
        }
        const std::uint32_t capacity = std::bit_ceil(count);
        auto slots = std::make_unique_for_overwrite<T[]>(capacity);
        for (std::uint32_t i = 0; i < size(); ++i) {
            slots[i] = (*this)[i];
        }
        tail_ = size();
        head_ = 0;
        slots_ = std::move(slots);
        capacity_ = capacity;
    }

private:
    std::unique_ptr<T[]> slots_;
    std::uint32_t capacity_ = 0;
    std::uint32_t head_ = 0;
    std::uint32_t tail_ = 0;
};

}  // namespace spindrift
