#include "rnic_emu/transport/transport.hpp"

namespace spindrift::rnic {
namespace {

AsyncEvent::Kind event_of(wire::Syndrome nak) {
    if (nak == wire::Syndrome::remote_access_error) {
        return AsyncEvent::Kind::access_error;
    }
    return nak == wire::Syndrome::invalid_request ? AsyncEvent::Kind::invalid_request
                                                  : AsyncEvent::Kind::fatal;
}

}  // namespace

void Transport::count_timeout(QueuePair& qp, Duration waited) {
    ++counters.timeouts;
    // A QP with receipts has two timers, which can run side by side.
    if (qp.flight) {
        waited = std::min(waited, now - std::exchange(qp.flight->last_timeout, now));
    }
    qp.requester.timed_out += waited;
    counters.longest_timed_out_ns =
        std::max<std::uint64_t>(counters.longest_timed_out_ns, qp.requester.timed_out.nanoseconds());
}

void Transport::fail_receive(QueuePair& qp, Status status) {
    delivery.complete(qp, {qp.receive_queue.front().id, qp.context, qp.qpn, 0, 0, status, Operation::receive,
                           false, false, false, qp.latest_srq});
    qp.receive_queue.drop_front();
}

void Transport::flush_queues(QueuePair& qp) {
    if (qp.state != QpState::error && qp.shared_receives != nullptr) {
        qp.report(AsyncEvent::Kind::last_receive_reached);
    }
    qp.state = QpState::error;
    qp.is_window_full = false;  // No receipt would open it for what is still to be answered.
    timers.cancel(qp.slot());
    recovery.close_all(qp);
    while (!qp.send_queue.empty()) {
        complete_send(qp, Status::flushed);
    }
    while (!qp.receive_queue.empty()) {
        fail_receive(qp, Status::flushed);
    }
    qp.requester.cursor = 0;
}

void Transport::fail(QueuePair& qp, QpFailure failure) {
    if (qp.state != QpState::error) {
        ++counters.qp_errors;
        qp.failure = failure;
    }
    flush_queues(qp);
}

void Transport::fail_requester(QueuePair& qp, Status status) {
    if (!qp.send_queue.empty()) {
        complete_send(qp, status);
    }
    fail(qp, {status, Psn{qp.requester.acknowledged}});
}

void Transport::fail_responder(QueuePair& qp, wire::Syndrome nak, Psn psn) {
    ResponderState& responder = qp.responder;
    while (!responder.responses.empty() && responder.responses.back().psn - psn >= 0) {
        responder.responses.drop_back();
    }
    responder.expected_psn = psn;
    responder.nak = nak;
    responder.nak_state =
        qp.is_unreliable() ? ResponderState::NakState::none : ResponderState::NakState::owed;
    if (qp.state != QpState::error && !qp.is_unreliable()) {
        qp.report(event_of(nak));
    }
    fail(qp, {status_of(nak), psn});
}

void Transport::fail_by_overrun(QueuePair& qp, const Completion& lost) {
    if (lost.operation >= Operation::receive && !qp.is_unreliable()) {
        // The QP may have failed at a later packet of the burst, and that NAK would acknowledge this one.
        if (lost.psn - qp.responder.expected_psn < 0) {
            fail_responder(qp, wire::Syndrome::remote_operational_error, lost.psn);
        }
    } else if (qp.state != QpState::error) {
        qp.report(AsyncEvent::Kind::fatal);
        fail(qp, {Status::local_operation_error, Psn{qp.requester.acknowledged}});
    }
}

void Transport::finish_placements() {
    for (const auto& [placement, is_reported] : delivery.flush()) {
        QueuePair& qp = *placement.qp;
        if (placement.payload == Payload::of_response) {
            if (!is_reported && !qp.send_queue.empty()) {
                complete_send(qp, Status::local_protection_error);
            }
            // Requests that arrived later in the burst were not placed either, and must not be acknowledged.
            qp.responder = {.expected_psn = qp.responder.expected_psn};
            fail(qp, {Status::local_protection_error, placement.psn});
            continue;
        }
        if (placement.payload == Payload::of_send && !is_reported && !qp.receive_queue.empty()) {
            fail_receive(qp, Status::local_protection_error);
        }
        fail_responder(qp, wire::Syndrome::remote_operational_error, placement.psn);
    }
}

Status status_of(wire::Syndrome nak) {
    switch (nak) {
        case wire::Syndrome::invalid_request:
            return Status::remote_invalid_request;
        case wire::Syndrome::remote_access_error:
            return Status::remote_access_error;
        default:
            return Status::remote_operational_error;
    }
}

}  // namespace spindrift::rnic
