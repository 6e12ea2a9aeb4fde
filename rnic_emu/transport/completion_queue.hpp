// Completions that wait to be polled.
#pragma once

#include "common/core/ring_queue.hpp"
#include "rnic_emu/api/work_request.hpp"

namespace spindrift::rnic {

struct CompletionQueue {
    RingQueue<Completion> entries;
    std::uint32_t capacity = 0;
    std::uint32_t users = 0;
    /// A completion did not fit. The queue then takes no more, so that what it holds has no gap.
    bool overrun = false;

    /// Null if there is no room. The caller fills in all of it.
    Completion* add() {
        overrun |= entries.size() == capacity;
        return !overrun ? &entries.grow_back() : nullptr;
    }
};

}  // namespace spindrift::rnic
