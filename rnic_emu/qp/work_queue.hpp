// A queue of posted work requests and their scatter lists.
#pragma once

#include <numeric>

#include "common/core/hot_lines.hpp"
#include "rnic_emu/memory/region_table.hpp"

namespace spindrift::rnic {

/// Where a request's list lies in its queue.
struct SgeRange {
    std::uint32_t first;
    std::uint32_t count;
};

inline std::uint64_t total_length(std::span<const Sge> sges) {
    return std::accumulate(sges.begin(), sges.end(), std::uint64_t{0},
                           [](std::uint64_t sum, const Sge& sge) { return sum + sge.length; });
}

/// `Entry` has a member `SgeRange sges`.
template <typename Entry>
class WorkQueue {
public:
    /// The memory follows what is posted, so an idle QP costs little however deep it may get.
    void set_capacity(std::uint32_t requests) {
        capacity_ = requests;
        entries_.reserve(std::min(requests, 1U));
        sges_.reserve(std::min(requests, 1U));
    }

    std::uint32_t capacity() const { return capacity_; }
    bool empty() const { return entries_.empty(); }
    bool full() const { return entries_.size() == capacity_; }
    std::uint32_t size() const { return entries_.size(); }
    Entry& operator[](std::uint32_t index) { return entries_[index]; }
    const Entry& operator[](std::uint32_t index) const { return entries_[index]; }
    Entry& front() { return entries_.front(); }
    Entry& back() { return entries_.back(); }

    /// For a request without any, it is another's.
    const Sge& first_sge(const Entry& entry) const { return sges_[entry.sges.first - retired_sges_]; }

    /// Any index will do. It takes each request to have one SGE.
    [[gnu::always_inline]] void prefetch(std::uint32_t index) const {
        if (capacity_ > 0) {
            spindrift::prefetch(entries_[index]);
            __builtin_prefetch(&sges_[index], 1);
        }
    }

    void list_hot(HotLines& hot) const {
        if (!empty()) {
            hot.add_front(entries_);
            hot.add_front(sges_);
        }
    }

    /// The caller fills in all but `sges`. Copying an entry that was just built would stall on its narrow
    /// stores.
    Entry& push(std::span<const Sge> sges) {
        Entry& entry = entries_.grow_back();
        entry.sges = {retired_sges_ + sges_.size(), static_cast<std::uint32_t>(sges.size())};
        for (const Sge& sge : sges) {
            Sge& copy = sges_.grow_back();
            copy.address = sge.address;
            copy.length = sge.length;
            copy.lkey = sge.lkey;
        }
        return entry;
    }

    void drop_front() {
        retired_sges_ += front().sges.count;
        sges_.drop_front(front().sges.count);
        entries_.drop_front();
    }

    /// At least one request is left.
    void drop_front(std::uint32_t count) {
        const std::uint32_t first_left = entries_[count].sges.first;
        sges_.drop_front(first_left - retired_sges_);
        retired_sges_ = first_left;
        entries_.drop_front(count);
    }

    void drop_back() {
        sges_.drop_back(back().sges.count);
        entries_.drop_back();
    }

    void clear() {
        entries_.clear();
        sges_.clear();
    }

    /// Calls `visit(lkey, address, length)` for each piece of a range of the request's bytes, until one gives
    /// false.
    template <typename Visit>
    bool for_each_piece(const Entry& entry, std::uint32_t offset, std::uint32_t length, Visit visit) const {
        for (std::uint32_t index = entry.sges.first - retired_sges_; length > 0; ++index) {
            const Sge& sge = sges_[index];
            if (offset >= sge.length) {
                offset -= sge.length;
                continue;
            }
            const std::uint32_t piece = std::min(length, sge.length - offset);
            if (!visit(sge.lkey, sge.address + offset, piece)) {
                return false;
            }
            length -= piece;
            offset = 0;
        }
        return true;
    }

private:
    RingQueue<Entry> entries_;
    RingQueue<Sge> sges_;
    std::uint32_t retired_sges_ = 0;
    std::uint32_t capacity_ = 0;
};

}  // namespace spindrift::rnic
