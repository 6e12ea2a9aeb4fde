// What each CM message does in each state. Any of them may be lost, late or repeated.
#include "rnic_emu/cm/connection_manager.hpp"
#include "rnic_emu/objects/objects.hpp"

namespace spindrift::rnic {

using wire::CmKind;
using wire::CmMessage;
using wire::RejectReason;

void ConnectionManager::receive(const wire::IpAddress& source, const wire::IpAddress& destination,
                                const CmMessage& message) {
    const Path back{.destination = source, .source = destination};
    if (message.kind == CmKind::request) {
        on_request(back, message);
        return;
    }
    if (message.kind == CmKind::lookup_request) {
        on_lookup_request(back, message);
        return;
    }
    if (message.kind == CmKind::lookup_reply) {
        on_lookup_reply(back, message);
        return;
    }
    Connection* connection = find(message.remote_id);
    // One who gives up before our reply knows only its own id.
    if (const auto requested = requested_.find({source, message.local_id});
        message.kind == CmKind::reject && requested != requested_.end()) {
        connection = find(requested->second);
    }
    if (connection == nullptr || connection->is_lookup || connection->request.path.destination != source ||
        (connection->state != State::request_sent && connection->remote_id != message.local_id)) {
        on_stranger(back, message);
        return;
    }
    const State state = connection->state;
    if (message.kind == CmKind::reply) {
        on_reply(*connection, message);
    } else if (message.kind == CmKind::disconnect_request) {
        on_disconnect_request(*connection, message);
    } else if (message.kind == CmKind::ready_to_use && state == State::reply_sent) {
        connection->state = State::established;
        timers_.cancel(slot_of(connection->id));
        report(*connection, CmEvent::Kind::established, message);
    } else if (message.kind == CmKind::disconnect_reply && state == State::disconnect_sent) {
        end(*connection, CmEvent::Kind::closed, message);
    } else if (message.kind == CmKind::reject && state <= State::reply_sent) {
        end(*connection, CmEvent::Kind::rejected, message);
    } else if (message.kind == CmKind::receipt &&
               (state == State::request_sent || state == State::reply_sent)) {
        const Duration extra = nanoseconds(wire::timeout_nanoseconds(message.response_timeout_code));
        connection->give_up_at = std::max(connection->give_up_at, device_.now() + extra);
    }
}

CmChannel* ConnectionManager::listener_of(std::uint64_t service_id) const {
    const auto listener = listeners_.find(service_id);
    return listener != listeners_.end() ? listener->second : other_services_;
}

void ConnectionManager::on_request(const Path& back, const CmMessage& request) {
    if (const auto known = requested_.find({back.destination, request.local_id}); known != requested_.end()) {
        if (const Connection& connection = *find(known->second); connection.state == State::reply_sent) {
            transmit(connection.request.path, connection.message);
        } else if (connection.state == State::request_received && connection.asks_for_time) {
            send_receipt(connection, wire::CmAnswered::request);
        }
        return;
    }
    CmChannel* listener = listener_of(request.service_id);
    if (listener == nullptr || wire::is_datagram_service(request.service_id)) {
        refuse(back, request, RejectReason::invalid_service_id);
        return;
    }
    if (request.transport != 0) {
        refuse(back, request, RejectReason::invalid_transport);
        return;
    }
    if (request.path_mtu == 0 ||
        request.path_mtu > device_.port().settings().max_path_mtu(back.destination)) {
        refuse(back, request, RejectReason::invalid_path_mtu);
        return;
    }
    Connection* connection = create(*listener, State::request_received);
    if (connection == nullptr) {
        refuse(back, request, RejectReason::no_resources);
        return;
    }
    connection->is_passive = true;
    connection->remote_id = request.local_id;
    connection->remote_qpn = request.qpn;
    connection->transaction_id = request.transaction_id;
    connection->message = request;
    connection->request = {.path = {.destination = back.destination,
                                    .traffic_class = request.traffic_class,
                                    .hop_limit = std::max(request.hop_limit, back.hop_limit),
                                    .flow_label = request.flow_label,
                                    .source = back.source},
                           .service_id = request.service_id,
                           .path_mtu = request.path_mtu,
                           .ack_timeout = ack_timeout_of(request.ack_timeout_code),
                           .retry_count = request.retry_count};
    requested_.emplace(std::pair{back.destination, request.local_id}, connection->id);
    report(*connection, CmEvent::Kind::requested, request);
}

void ConnectionManager::on_reply(Connection& connection, const CmMessage& reply) {
    if (connection.state == State::established && !connection.is_passive) {
        transmit(connection.request.path, connection.message);  // Our RTU was lost.
    } else if (connection.state == State::reply_received && connection.asks_for_time) {
        send_receipt(connection, wire::CmAnswered::reply);
    }
    if (connection.state != State::request_sent) {
        return;
    }
    connection.remote_id = reply.local_id;
    connection.remote_qpn = reply.qpn;
    if (!connection.moves_qp) {
        connection.state = State::reply_received;
        timers_.cancel(slot_of(connection.id));
        report(connection, CmEvent::Kind::replied, reply);
        return;
    }
    if (start_qp(connection, connection.message, reply) != std::errc{}) {
        refuse(connection.request.path, reply, RejectReason::no_resources);
        end(connection, CmEvent::Kind::rejected,
            {.kind = CmKind::reject, .reject_reason = RejectReason::no_resources});
        return;
    }
    send(connection, compose(connection, CmKind::ready_to_use), State::established);
    report(connection, CmEvent::Kind::established, reply);
}

void ConnectionManager::on_disconnect_request(Connection& connection, const CmMessage& request) {
    if (request.qpn != connection.qpn) {
        return;
    }
    if (connection.state == State::time_wait) {
        transmit(connection.request.path, connection.message);
    } else if (connection.state == State::disconnect_sent) {
        // Both sides disconnected at once, and each takes the other's request for the answer.
        on_stranger(connection.request.path, request);
        end(connection, CmEvent::Kind::closed, request);
    } else if (connection.state >= State::reply_received && connection.state <= State::established) {
        flush_qp(connection);
        timers_.cancel(slot_of(connection.id));
        connection.state = State::disconnect_received;
        connection.transaction_id = request.transaction_id;
        report(connection, CmEvent::Kind::closing, request);
    }
}

/// Tells a peer that we hold no such connection, so that it need not wait for its timeout.
void ConnectionManager::on_stranger(const Path& back, const CmMessage& message) {
    if (message.kind == CmKind::reply) {
        refuse(back, message, RejectReason::invalid_communication_id);
    } else if (message.kind == CmKind::disconnect_request) {
        transmit(back, {.kind = CmKind::disconnect_reply,
                        .transaction_id = message.transaction_id,
                        .local_id = message.remote_id,
                        .remote_id = message.local_id});
    }
}

void ConnectionManager::send_receipt(const Connection& connection, wire::CmAnswered answered) {
    CmMessage receipt = compose(connection, CmKind::receipt);
    receipt.answered = answered;
    // Linux asks for as much, which is 69 s.
    receipt.response_timeout_code = 24;
    transmit(connection.request.path, receipt);
}

void ConnectionManager::refuse(const Path& back, const CmMessage& message, RejectReason reason) {
    const bool is_request = message.kind == CmKind::request;
    transmit(back, {.kind = CmKind::reject,
                    .transaction_id = message.transaction_id,
                    .local_id = message.remote_id,
                    .remote_id = message.local_id,
                    .answered = is_request ? wire::CmAnswered::request : wire::CmAnswered::reply,
                    .reject_reason = reason});
}

}  // namespace spindrift::rnic
