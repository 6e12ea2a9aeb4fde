// Receives that several QPs draw on.
#pragma once

#include "rnic_emu/qp/queue_pair.hpp"

namespace spindrift::rnic {

struct SharedReceiveQueue {
    WorkQueue<ReceiveEntry> receives;
    ProtectionDomain* pd = nullptr;
    ProtectionDomain* xrc_domain = nullptr;
    std::uint32_t max_sges = 0;
    std::uint32_t users = 0;
    /// It reports once when fewer than this are left. 0 is off.
    std::uint32_t limit = 0;
    std::uint64_t context = 0;
    AsyncEvents* events = nullptr;
};

/// Moves the oldest receive of the QP's shared queue to the QP. False if there is none.
bool draw_receive(QueuePair& qp);

/// Whether the QP has a receive for a message that arrives.
inline bool has_receive(QueuePair& qp) {
    return !qp.receive_queue.empty() || draw_receive(qp);
}

inline void push_receive(WorkQueue<ReceiveEntry>& queue, const ReceiveRequest& request) {
    const auto length = static_cast<std::uint32_t>(std::min(total_length(request.sges), max_message_length));
    ReceiveEntry& entry = queue.push(request.sges);
    entry.id = request.id;
    entry.length = length;
}

}  // namespace spindrift::rnic
