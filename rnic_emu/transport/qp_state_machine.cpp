#include "rnic_emu/transport/qp_state_machine.hpp"

#include "rnic_emu/transport/responses.hpp"

namespace spindrift::rnic {
namespace {

enum class Given : std::uint8_t { none, some, all };

Given given(const auto&... attributes) {
    if ((attributes.has_value() && ...)) {
        return Given::all;
    }
    return (attributes.has_value() || ...) ? Given::some : Given::none;
}

bool has_valid_values(const QpChange& change) {
    constexpr Duration longest_timeout = nanoseconds(std::int64_t{4096} << 31);
    const Duration timeout = change.ack_timeout.value_or(Duration{});
    return allows(Access::all, change.access.value_or(Access::all)) &&
           is_path_mtu(change.path_mtu.value_or(256)) && change.remote_qpn.value_or(0) <= 0xffffff &&
           (!change.path || change.path->flow_label <= 0xfffff) &&
           change.responder_resources.value_or(0) <= limits::reads &&
           change.initiator_depth.value_or(0) <= limits::reads && change.rnr_timer_code.value_or(0) <= 31 &&
           change.retry_count.value_or(0) <= 7 && change.rnr_retry_count.value_or(0) <= 7 &&
           timeout >= Duration{} && timeout <= longest_timeout;
}

void forget_connection(Transport& transport, QueuePair& qp) {
    transport.timers.cancel(qp.slot());
    transport.recovery.detach(qp);
    qp.send_queue.clear();
    qp.receive_queue.clear();
    qp.attributes = {};
    qp.requester = {};
    qp.responder = {};
    qp.flight.reset();
    qp.failure.reset();
    qp.neighbour_epoch = 0;
    qp.waits_for_neighbour = false;
    qp.has_heard_peer = false;
    if (qp.is_datagram()) {
        *qp.datagrams = {};
    }
    // Its next connection may be in another priority's queues.
    qp.is_scheduled = qp.is_in_ack_queue = qp.is_in_repair_queue = qp.is_window_full = false;
    qp.pacing = QueuePair::Pacing::free;
}

}  // namespace

/// The transitions and their attributes are those that the verbs manual, ibv_modify_qp(3), lists for RC.
bool is_valid_change(QpState from, const QpChange& change) {
    using enum QpState;
    const QpState to = change.state.value_or(from);
    const bool starts_receiving = from == init && to == ready_to_receive;
    const bool starts_sending = from == ready_to_receive && to == ready_to_send;
    const Given receiving = given(change.path, change.path_mtu, change.remote_qpn, change.receive_psn,
                                  change.responder_resources);
    const Given sending = given(change.send_psn, change.ack_timeout, change.retry_count,
                                change.rnr_retry_count, change.initiator_depth);
    if (receiving != (starts_receiving ? Given::all : Given::none) ||
        sending != (starts_sending ? Given::all : Given::none) || !has_valid_values(change) ||
        change.queue_key) {
        return false;
    }
    switch (to) {
        case reset:
        case error:
            return given(change.access, change.rnr_timer_code) == Given::none;
        case init:
            return !change.rnr_timer_code && (from == init || (from == reset && change.access));
        case ready_to_receive:
            return starts_receiving && change.rnr_timer_code;
        case ready_to_send:
            return starts_sending || from == ready_to_send;
    }
    return false;
}

bool is_valid_datagram_change(QpState from, const QpChange& change) {
    using enum QpState;
    const QpState to = change.state.value_or(from);
    const bool starts_sending = from == ready_to_receive && to == ready_to_send;
    if (given(change.access, change.path, change.path_mtu, change.remote_qpn, change.receive_psn,
              change.responder_resources, change.rnr_timer_code, change.ack_timeout, change.retry_count,
              change.rnr_retry_count, change.initiator_depth) != Given::none ||
        change.send_psn.has_value() != starts_sending) {
        return false;
    }
    switch (to) {
        case reset:
        case error:
            return !change.queue_key;
        case init:
            return from == init || (from == reset && change.queue_key);
        case ready_to_receive:
            return from == init;
        case ready_to_send:
            return starts_sending || from == ready_to_send;
    }
    return false;
}

void apply_change(Transport& transport, QueuePair& qp, const QpChange& change) {
    QpAttributes& attributes = qp.attributes;
    attributes.access = change.access.value_or(attributes.access);
    attributes.rnr_timer_code = change.rnr_timer_code.value_or(attributes.rnr_timer_code);
    if (change.path) {
        attributes.peer = change.path->destination;
        attributes.mtu_shift = static_cast<std::uint8_t>(std::countr_zero(*change.path_mtu));
        attributes.remote_qpn = *change.remote_qpn;
        // Soft-RoCE rounds its count of READs in flight up to a power of two, and so sends that many.
        attributes.responder_resources =
            *change.responder_resources > 0 ? std::bit_ceil(*change.responder_resources) : std::uint8_t{0};
        qp.responder.expected_psn = *change.receive_psn;
        transport.recovery.attach(qp, change.path->traffic_class, change.peer_has_recovery);
    }
    if (change.queue_key) {
        qp.datagrams->queue_key = *change.queue_key;
    }
    if (change.send_psn) {
        attributes.ack_timeout = qp.is_unreliable() ? Duration{} : change.ack_timeout.value_or(Duration{});
        attributes.retry_count = change.retry_count.value_or(0);
        attributes.rnr_retry_count = change.rnr_retry_count.value_or(0);
        attributes.initiator_depth = change.initiator_depth.value_or(0);
        const Sequence first = change.send_psn->value();
        qp.requester = {
            .acknowledged = first, .next = first, .sent = first, .posted = first, .awaited = first};
    }
    if (const QpState next = change.state.value_or(qp.state); next != QpState::error) {
        qp.state = next;
        if (next == QpState::reset) {
            forget_connection(transport, qp);
        }
    } else {
        // The owner may now free the memory that READs were being served from.
        if (can_send_response(qp)) {
            qp.responder = {.expected_psn = qp.responder.expected_psn};
        }
        transport.flush_queues(qp);
    }
}

}  // namespace spindrift::rnic
