// Finding the QP of a datagram service: one request and one reply, which leave no connection behind.
#include "rnic_emu/cm/connection_manager.hpp"
#include "rnic_emu/objects/objects.hpp"

namespace spindrift::rnic {

using wire::CmKind;
using wire::CmMessage;
using wire::LookupStatus;

std::errc ConnectionManager::look_up(CmChannel& channel, const ConnectRequest& request,
                                     std::span<const std::byte> private_data, ConnectionId& id) {
    if (private_data.size() > wire::private_data_length(CmKind::lookup_request)) {
        return std::errc::invalid_argument;
    }
    if (!device_.port().addressing(request.path)) {
        return std::errc::network_unreachable;
    }
    Connection* connection = create(channel, State::lookup_sent);
    if (connection == nullptr) {
        return std::errc::not_enough_memory;
    }
    id = connection->id;
    connection->is_lookup = true;
    connection->request = request;
    connection->transaction_id = random_.next();
    CmMessage message = compose(*connection, CmKind::lookup_request, private_data);
    message.service_id = request.service_id;
    send_until_answered(*connection, message, State::lookup_sent, request.patience);
    return {};
}

std::errc ConnectionManager::answer_lookup(ConnectionId id, std::optional<Qpn> qpn,
                                           std::span<const std::byte> private_data) {
    Connection* connection = find(id);
    if (connection == nullptr || connection->state != State::lookup_received ||
        private_data.size() > wire::private_data_length(CmKind::lookup_reply)) {
        return std::errc::invalid_argument;
    }
    CmMessage reply = compose(*connection, CmKind::lookup_reply, private_data);
    reply.service_id = connection->request.service_id;
    reply.lookup_status = qpn ? LookupStatus::found : LookupStatus::rejected;
    reply.qpn = qpn.value_or(0);
    reply.queue_key = qpn ? wire::datagram_service_queue_key : 0;
    send(*connection, reply, State::time_wait);
    connection->give_up_at = device_.now() + patience();
    timers_.set(slot_of(id), connection->give_up_at);
    return {};
}

void ConnectionManager::on_lookup_request(const Path& back, const CmMessage& request) {
    if (const auto known = requested_.find({back.destination, request.local_id}); known != requested_.end()) {
        if (const Connection& lookup = *find(known->second);
            lookup.is_lookup && lookup.state == State::time_wait) {
            transmit(back, lookup.message);
        }
        return;
    }
    CmChannel* listener = listener_of(request.service_id);
    const bool is_served = listener != nullptr && wire::is_datagram_service(request.service_id);
    Connection* connection = is_served ? create(*listener, State::lookup_received) : nullptr;
    if (connection == nullptr) {
        refuse_lookup(back, request, is_served ? LookupStatus::no_resources : LookupStatus::unknown_service);
        return;
    }
    connection->message = request;
    connection->is_passive = connection->is_lookup = true;
    connection->remote_id = request.local_id;
    connection->transaction_id = request.transaction_id;
    connection->request = {.path = back, .service_id = request.service_id};
    requested_.emplace(std::pair{back.destination, request.local_id}, connection->id);
    report(*connection, CmEvent::Kind::requested, request);
}

void ConnectionManager::refuse_lookup(const Path& back, const CmMessage& request, LookupStatus status) {
    transmit(back, {.kind = CmKind::lookup_reply,
                    .transaction_id = request.transaction_id,
                    .remote_id = request.local_id,
                    .service_id = request.service_id,
                    .lookup_status = status});
}

void ConnectionManager::on_lookup_reply(const Path& back, const CmMessage& reply) {
    const Connection* connection = find(reply.remote_id);
    if (connection != nullptr && connection->state == State::lookup_sent &&
        connection->request.path.destination == back.destination) {
        end(*connection, CmEvent::Kind::closed, reply);
    }
}

}  // namespace spindrift::rnic
