// Takes work requests onto the send queue. It is inline, so that what a caller's requests share costs
// nothing.
#pragma once

#include <system_error>

#include "rnic_emu/transport/transport.hpp"

namespace spindrift::rnic {

[[gnu::always_inline]] inline bool is_valid(const QueuePair& qp, const SendRequest& request,
                                            std::uint64_t length) {
    if (request.sges.size() > qp.max_sges || length > max_message_length) {
        return false;
    }
    const bool may_fetch = !request.immediate && !qp.is_unreliable() &&
                           (qp.attributes.initiator_depth > 0 || qp.state == QpState::error);
    switch (request.operation) {
        case Operation::send:
            return !request.invalidates || (request.immediate && !qp.is_unreliable());
        case Operation::write:
            return !request.invalidates;
        case Operation::read:
            return may_fetch;
        case Operation::fetch_add:
        case Operation::compare_swap:
            return may_fetch && length == sizeof(std::uint64_t);
        default:
            return false;
    }
}

[[gnu::always_inline]] inline std::errc post_send(Transport& transport, QueuePair& qp,
                                                  const SendRequest& request) {
    const std::uint64_t length = total_length(request.sges);
    if (qp.state < QpState::ready_to_send || !is_valid(qp, request, length)) [[unlikely]] {
        return std::errc::invalid_argument;
    }
    if (qp.send_queue.full()) [[unlikely]] {
        return std::errc::not_enough_memory;
    }
    SendEntry& entry = qp.send_queue.push(request.sges);
    entry.first = qp.requester.posted;
    entry.end = qp.requester.posted += qp.packets_for(static_cast<std::uint32_t>(length));
    entry.id = request.id;
    entry.remote_address = request.remote_address;
    entry.compare = request.compare;
    entry.swap_or_add = request.swap_or_add;
    entry.rkey = request.rkey;
    entry.length = static_cast<std::uint32_t>(length);
    entry.immediate = request.immediate.value_or(0);
    entry.operation = request.operation;
    entry.status = Status::success;
    entry.has_immediate = request.immediate.has_value();
    entry.signalled = request.signalled;
    entry.fenced = request.fenced;
    entry.solicited = request.solicited;
    entry.invalidates = request.invalidates;
    entry.remote_srq = request.remote_srq;
    if (qp.state == QpState::error) [[unlikely]] {
        transport.flush_queues(qp);
    } else if (qp.send_queue.size() == 1) {
        transport.restart_ack_timer(qp);
    }
    return {};
}

}  // namespace spindrift::rnic
