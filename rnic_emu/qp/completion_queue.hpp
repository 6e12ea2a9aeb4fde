// Completions that wait to be polled.
#pragma once

#include "common/core/ring_queue.hpp"
#include "rnic_emu/api/work_request.hpp"

namespace spindrift::rnic {

/// Field by field: GCC would build a whole one on the stack, and the copy would wait for those narrow stores.
[[gnu::always_inline]] inline void fill_in(Completion& completion, std::uint64_t id, std::uint64_t qp_context,
                                           Qpn qpn, std::uint32_t length, Status status,
                                           Operation operation) {
    completion.id = id;
    completion.qp_context = qp_context;
    completion.qpn = qpn;
    completion.length = length;
    completion.immediate = 0;
    completion.status = status;
    completion.operation = operation;
    completion.has_immediate = completion.solicited = completion.has_invalidated = false;
    completion.source_qpn = 0;
    completion.network = Network::none;
    completion.psn = Psn{};
}

struct CompletionQueue {
    RingQueue<Completion> entries;
    std::uint32_t capacity = 0;
    std::uint32_t users = 0;
    /// A completion did not fit. The queue then takes no more, so that what it holds has no gap.
    bool overrun = false;

    std::uint32_t room() const { return overrun ? 0 : capacity - entries.size(); }

    /// Null if there is no room. The caller fills in all of it.
    Completion* add() {
        overrun |= entries.size() == capacity;
        return !overrun ? &entries.grow_back() : nullptr;
    }
};

}  // namespace spindrift::rnic
