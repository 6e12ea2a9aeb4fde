// The transfers of one burst, handed to each host memory in as few calls as their order allows.
#pragma once

#include <vector>

#include "rnic_emu/memory/host_memory.hpp"

namespace spindrift::rnic {

/// `Owner` says whose a transfer is. It has `memory()`, and `is_abandoned()` for one that must be skipped.
template <typename Owner>
class TransferBatch {
public:
    using Direction = std::size_t (HostMemory::*)(std::span<const Transfer>);

    bool empty() const { return transfers_.empty(); }
    std::size_t size() const { return transfers_.size(); }

    void add(const Transfer& transfer, const Owner& owner) {
        transfers_.push_back(transfer);
        owners_.push_back(owner);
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
            while (end < size() && owners_[end].memory() == memory && !is_skipped(end)) {
                ++end;
            }
            begin += (memory->*direction)({&transfers_[begin], end - begin});
            if (begin < end) [[unlikely]] {
                any_failed = true;
                on_failure(begin, owners_[begin]);
                ++begin;
            }
        }
        transfers_.clear();
        owners_.clear();
    }

private:
    std::vector<Transfer> transfers_;
    std::vector<Owner> owners_;
};

}  // namespace spindrift::rnic
