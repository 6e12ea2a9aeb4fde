// The transfers of one burst, handed to each host memory in as few calls as their order allows.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "rnic_emu/memory/host_memory.hpp"

namespace spindrift::rnic {

/// `Owner` says whose a transfer is. It has a `qp`, `memory()`, and `is_abandoned()` for one that must be
/// skipped.
template <typename Owner>
class TransferBatch {
public:
    using Direction = std::size_t (HostMemory::*)(std::span<const Transfer>);

    bool empty() const { return size_ == 0; }
    std::size_t size() const { return size_; }

    [[gnu::always_inline]] void add(const Transfer& transfer, const Owner& owner) {
        if (size_ == capacity_) [[unlikely]] {
            grow();
        }
        const std::size_t index = size_++;
        transfers_[index] = transfer;
        owners_[index] = owner;
    }

    /// Adds `count`, for the caller to fill in.
    std::pair<Transfer*, Owner*> extend(std::size_t count) {
        while (size_ + count > capacity_) {
            grow();
        }
        const std::size_t first = std::exchange(size_, size_ + count);
        return {transfers_.data() + first, owners_.data() + first};
    }

    /// Runs and forgets all transfers. `on_failure(index, owner)` may abandon later ones.
    template <typename OnFailure>
    void run(Direction direction, OnFailure on_failure) {
        bool any_failed = false;
        const auto is_skipped = [&](std::size_t i) { return any_failed && owners_[i].is_abandoned(); };
        for (std::size_t begin = 0; begin < size();) {
            if (is_skipped(begin)) {
                ++begin;
                continue;
            }
            HostMemory* memory = owners_[begin].memory();
            std::size_t end = begin + 1;
            while (end < size() && (owners_[end].qp == owners_[begin].qp ||
                                    (owners_[end].memory() == memory && !is_skipped(end)))) {
                ++end;
            }
            begin += (memory->*direction)({&transfers_[begin], end - begin});
            if (begin < end) [[unlikely]] {
                any_failed = true;
                on_failure(begin, owners_[begin]);
                ++begin;
            }
        }
        size_ = 0;
    }

private:
    [[gnu::noinline]] void grow() {
        capacity_ = std::max<std::size_t>(2 * capacity_, 1);
        transfers_.resize(capacity_);
        owners_.resize(capacity_);
    }

    std::size_t size_ = 0;
    std::size_t capacity_ = 0;
    std::vector<Transfer> transfers_;
    std::vector<Owner> owners_;
};

}  // namespace spindrift::rnic
