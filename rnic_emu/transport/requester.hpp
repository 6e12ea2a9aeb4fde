// The requester: cuts the send queue's work requests into packets.
#pragma once

#include "rnic_emu/transport/burst_writer.hpp"
#include "rnic_emu/transport/repairs.hpp"
#include "rnic_emu/transport/transport.hpp"

namespace spindrift::rnic {

/// Takes back the requests of which no packet has been sent, and says how many.
std::uint32_t withdraw_unsent(QueuePair& qp);

inline bool can_send_request(Transport& transport, const QueuePair& qp) {
    const RequesterState& requester = qp.requester;
    if (requester.cursor >= qp.send_queue.size() || requester.phase == RequesterState::Phase::rnr_waiting ||
        qp.is_window_full) {
        return false;
    }
    if (qp.recovery.gaps.empty() ? requester.next - requester.acknowledged >= qp.attributes.window
                                 : !recovery::has_window_despite_holes(transport, qp)) {
        return false;
    }
    const SendEntry& entry = qp.send_queue[requester.cursor];
    if (entry.status != Status::success || (entry.fenced && requester.fetches_in_flight > 0)) {
        return false;
    }
    return !entry.fetches() || (requester.fetches_in_flight < qp.attributes.initiator_depth &&
                                entry.end - requester.acknowledged <= Psn::half_space);
}

/// Sends one packet. `can_send_request` must hold.
void send_request(Transport& transport, QueuePair& qp, BurstWriter& writer);

/// Sends packets while it can, the burst has room, and they have cost less than `bytes`.
void send_requests(Transport& transport, QueuePair& qp, BurstWriter& writer, std::uint32_t bytes);

/// These send one packet out of turn. A READ asks for the responses from `first` up to `end`.
void resend_data(Transport& transport, QueuePair& qp, SendEntry& entry, Sequence sequence,
                 BurstWriter& writer);
void resend_fetch(Transport& transport, QueuePair& qp, const SendEntry& entry, Sequence first, Sequence end,
                  BurstWriter& writer);

/// The payload of a packet that counts as sent could not be read.
void fail_request(Transport& transport, QueuePair& qp, Psn psn);

}  // namespace spindrift::rnic
