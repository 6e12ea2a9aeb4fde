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

    bool push(const Completion& completion) {
        overrun |= entries.size() == capacity;
        if (!overrun) [[likely]] {
            entries.push_back(completion);
        }
        return !overrun;
    }
};

}  // namespace spindrift::rnic
