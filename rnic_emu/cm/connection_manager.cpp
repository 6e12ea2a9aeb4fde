// The calls of a client, and the sending and repeating of messages.
#include "rnic_emu/cm/connection_manager.hpp"

#include "rnic_emu/api/siblings.hpp"
#include "rnic_emu/objects/objects.hpp"

namespace spindrift::rnic {
namespace {

using wire::CmKind;
using wire::CmMessage;

bool fits(const Endpoint& endpoint, CmKind kind) {
    return endpoint.private_data.size() <= wire::private_data_length(kind) && endpoint.rnr_retry_count <= 7 &&
           endpoint.rnr_timer_code <= 31 && endpoint.responder_resources <= limits::reads &&
           endpoint.initiator_depth <= limits::reads;
}

/// The EUI-64 of the MAC, as Soft-RoCE derives it.
std::uint64_t guid_of(const wire::MacAddress& mac) {
    const auto& o = mac.octets;
    const std::array<std::uint8_t, 8> eui{
        static_cast<std::uint8_t>(o[0] ^ 2), o[1], o[2], 0xff, 0xfe, o[3], o[4], o[5]};
    return wire::load<wire::Be64>(eui.data()).get();
}

}  // namespace

ConnectionManager::ConnectionManager(Objects& device, Datapath& nic)
    : device_(device),
      nic_(nic),
      random_(derive_seed(device.environment().seed, "cm")),
      id_salt_(static_cast<std::uint32_t>(random_.next())),
      lane_bits_(nic.environment.siblings != nullptr ? nic.environment.siblings->lane_bits() : 0) {}

std::errc ConnectionManager::listen(std::uint64_t service_id, CmChannel& channel) {
    if (!listeners_.emplace(service_id, &channel).second) {
        return std::errc::address_in_use;
    }
    if (Siblings* siblings = nic_.environment.siblings) {
        siblings->enter_service(service_id, nic_.environment.lane, true);
    }
    return {};
}

void ConnectionManager::stop_listening(std::uint64_t service_id) {
    if (listeners_.erase(service_id) > 0) {
        release(service_id);
    }
}

bool ConnectionManager::attract(std::uint64_t service_id) const {
    Siblings* siblings = nic_.environment.siblings;
    return siblings == nullptr || siblings->enter_service(service_id, nic_.environment.lane, false);
}

void ConnectionManager::release(std::uint64_t service_id) const {
    if (Siblings* siblings = nic_.environment.siblings) {
        siblings->leave_service(service_id, nic_.environment.lane);
    }
}

std::errc ConnectionManager::connect(CmChannel& channel, const ConnectRequest& request,
                                     const Endpoint& endpoint, ConnectionId& id) {
    const auto status = device_.query_qp(endpoint.qpn);
    const bool has_qp = endpoint.own_psn || (status && status->state == QpState::init);
    if (!has_qp || !fits(endpoint, CmKind::request) || !is_path_mtu(request.path_mtu) ||
        request.retry_count > 7 || request.path.flow_label > 0xfffff) {
        return std::errc::invalid_argument;
    }
    const auto addressing = device_.port().addressing(request.path);
    if (!addressing) {
        return std::errc::network_unreachable;
    }
    if (request.path_mtu > device_.port().settings().max_path_mtu(request.path.destination)) {
        return std::errc::message_size;
    }
    Connection* connection = create(channel, State::request_sent);
    if (connection == nullptr) {
        return std::errc::not_enough_memory;
    }
    id = connection->id;
    connection->request = request;
    connection->transaction_id = random_.next();
    Path& path = connection->request.path;
    path.flow_label =
        path.flow_label != 0 ? path.flow_label : 1 + static_cast<std::uint32_t>(random_.below(0xfffff));

    CmMessage message = offer(*connection, CmKind::request, endpoint);
    message.service_id = request.service_id;
    message.retry_count = request.retry_count;
    message.ack_timeout_code = wire::timeout_code(request.ack_timeout.nanoseconds());
    message.path_mtu = request.path_mtu;
    message.local_gid = addressing->source;
    message.remote_gid = path.destination;
    message.flow_label = path.flow_label;
    message.traffic_class = path.traffic_class;
    message.hop_limit = path.hop_limit;
    // Linux takes its own patience from these two. We repeat sooner than we say, which harms no one.
    message.response_timeout_code = wire::timeout_code(seconds(1).nanoseconds());
    message.max_cm_retries = 15;
    send_until_answered(*connection, message, State::request_sent, request.patience);
    return {};
}

std::errc ConnectionManager::accept(ConnectionId id, const Endpoint& endpoint) {
    Connection* connection = find(id);
    if (connection == nullptr || connection->state != State::request_received ||
        !fits(endpoint, CmKind::reply)) {
        return std::errc::invalid_argument;
    }
    const CmMessage request = connection->message;
    CmMessage reply = offer(*connection, CmKind::reply, endpoint);
    reply.initiator_depth = std::min(reply.initiator_depth, request.responder_resources);
    if (const std::errc error = start_qp(*connection, reply, request); error != std::errc{}) {
        return error;
    }
    // librdmacm rejects a reply that names a vendor which it did not name itself.
    if (reply.vendor != request.vendor) {
        reply.vendor = reply.vendor_options = 0;
    }
    const Duration their_timeout =
        nanoseconds(wire::timeout_nanoseconds(std::min<std::uint8_t>(request.response_timeout_code, 20)));
    send_until_answered(*connection, reply, State::reply_sent, std::max(patience(), their_timeout * 4));
    return {};
}

void ConnectionManager::ask_for_time(ConnectionId id) {
    if (Connection* connection = find(id)) {
        connection->asks_for_time = true;
    }
}

void ConnectionManager::turn_away(ConnectionId id) {
    const Connection* connection = find(id);
    if (connection != nullptr && connection->state == State::request_received) {
        refuse(connection->request.path, connection->message, wire::RejectReason::invalid_service_id);
    } else if (connection != nullptr && connection->state == State::lookup_received) {
        refuse_lookup(connection->request.path, connection->message, wire::LookupStatus::unknown_service);
    }
    forget(id);
}

std::errc ConnectionManager::establish(ConnectionId id) {
    Connection* connection = find(id);
    if (connection == nullptr || connection->state != State::reply_received) {
        return std::errc::invalid_argument;
    }
    send(*connection, compose(*connection, CmKind::ready_to_use), State::established);
    return {};
}

std::errc ConnectionManager::reject(ConnectionId id, std::span<const std::byte> private_data) {
    Connection* connection = find(id);
    if (connection == nullptr || connection->state > State::reply_received ||
        private_data.size() > wire::private_data_length(CmKind::reject)) {
        return std::errc::invalid_argument;
    }
    CmMessage message = compose(*connection, CmKind::reject, private_data);
    message.ca_guid = guid_of(device_.port().settings().mac);
    const bool gives_up = connection->state == State::request_sent;
    message.answered = connection->is_passive ? wire::CmAnswered::request : wire::CmAnswered::reply;
    message.answered = gives_up ? wire::CmAnswered::other : message.answered;
    message.reject_reason = gives_up ? wire::RejectReason::timeout : wire::RejectReason::consumer;
    transmit(connection->request.path, message);
    erase(*connection);
    return {};
}

std::errc ConnectionManager::disconnect(ConnectionId id, std::span<const std::byte> private_data) {
    Connection* connection = find(id);
    if (connection == nullptr ||
        private_data.size() > wire::private_data_length(CmKind::disconnect_request)) {
        return std::errc::invalid_argument;
    }
    if (connection->state == State::disconnect_received) {
        send(*connection, compose(*connection, CmKind::disconnect_reply, private_data), State::time_wait);
        connection->give_up_at = device_.now() + patience();
        timers_.set(slot_of(id), connection->give_up_at);
        return {};
    }
    if (connection->state != State::established && connection->state != State::reply_sent) {
        return std::errc::not_connected;
    }
    flush_qp(*connection);
    connection->transaction_id = random_.next();
    CmMessage message = compose(*connection, CmKind::disconnect_request, private_data);
    message.qpn = connection->remote_qpn;
    send_until_answered(*connection, message, State::disconnect_sent, patience());
    return {};
}

void ConnectionManager::forget(ConnectionId id) {
    if (const Connection* connection = find(id)) {
        erase(*connection);
    }
}

void ConnectionManager::advance(Time now) {
    while (const auto slot = timers_.pop_expired(now)) {
        Connection& connection = *connections_.find(*slot);
        if (now < connection.give_up_at) {
            transmit(connection.request.path, connection.message);
            timers_.set(*slot, std::min(now + retry_interval(), connection.give_up_at));
        } else if (connection.state == State::time_wait) {
            erase(connection);
        } else {
            end(connection, CmEvent::Kind::timed_out);
        }
    }
}

Duration ConnectionManager::retry_interval() const {
    // A short ACK timeout suits data, but would give up on a peer that is merely busy connecting.
    // A long one would keep a host that has finished waiting for repeats.
    const Duration least = device_.environment().min_cm_interval;
    return std::clamp(device_.settings().ack_timeout * 2, least, milliseconds(250) + least);
}

Duration ConnectionManager::patience() const {
    return std::max(retry_interval() * attempts, device_.settings().ack_timeout * 4);
}

ConnectionManager::Connection* ConnectionManager::create(CmChannel& channel, State state) {
    const auto slot = connections_.insert();
    if (!slot) {
        return nullptr;
    }
    timers_.resize(*slot + 1);
    Connection* connection = connections_.find(*slot);
    connection->id = ((connections_.generation(*slot) << slot_bits | *slot) ^ id_salt_) << lane_bits_ |
                     nic_.environment.lane;
    connection->channel = &channel;
    connection->state = state;
    return connection;
}

ConnectionManager::Connection* ConnectionManager::find(ConnectionId id) const {
    Connection* connection = connections_.find(slot_of(id));
    return connection != nullptr && connection->id == id ? connection : nullptr;
}

void ConnectionManager::erase(const Connection& connection) {
    if (connection.is_passive) {
        requested_.erase({connection.request.path.destination, connection.remote_id});
    }
    timers_.cancel(slot_of(connection.id));
    connections_.erase(slot_of(connection.id));
}

std::errc ConnectionManager::start_qp(const Connection& connection, const CmMessage& ours,
                                      const CmMessage& theirs) {
    if (!connection.moves_qp) {
        return {};
    }
    const ConnectRequest& request = connection.request;
    const PeerExtensions extensions = extensions_in(connection, theirs);
    const std::errc error =
        device_.modify_qp(connection.qpn, {.state = QpState::ready_to_receive,
                                           .path = request.path,
                                           .path_mtu = request.path_mtu,
                                           .remote_qpn = theirs.qpn,
                                           .receive_psn = ours.starting_psn,
                                           .responder_resources = ours.responder_resources,
                                           .rnr_timer_code = connection.rnr_timer_code,
                                           .peer_has_recovery = extensions.has_recovery,
                                           .peer_has_receipts = extensions.has_receipts});
    if (error != std::errc{}) {
        return error;
    }
    return device_.modify_qp(connection.qpn,
                             {.state = QpState::ready_to_send,
                              .send_psn = theirs.starting_psn,
                              .ack_timeout = request.ack_timeout,
                              .retry_count = request.retry_count,
                              .rnr_retry_count = theirs.rnr_retry_count,
                              .initiator_depth = std::min(ours.initiator_depth, theirs.responder_resources)});
}

void ConnectionManager::flush_qp(const Connection& connection) {
    if (connection.moves_qp) {
        device_.modify_qp(connection.qpn, {.state = QpState::error});
    }
}

CmMessage ConnectionManager::offer(Connection& connection, CmKind kind, const Endpoint& endpoint) {
    connection.qpn = endpoint.qpn;
    connection.context = endpoint.context;
    connection.moves_qp = !endpoint.own_psn;
    connection.rnr_timer_code = endpoint.rnr_timer_code;
    CmMessage message = compose(connection, kind, endpoint.private_data);
    message.qpn = endpoint.qpn;
    message.starting_psn =
        endpoint.own_psn.value_or(Psn{device_.settings().first_psn.value_or(random_.next() & Psn::mask)});
    message.ca_guid = guid_of(device_.port().settings().mac);
    message.responder_resources = endpoint.responder_resources;
    message.initiator_depth = endpoint.initiator_depth;
    message.rnr_retry_count = endpoint.rnr_retry_count;
    const std::uint8_t traffic_class = connection.request.path.traffic_class;
    message.vendor_options =
        nic_.transport.recovery.code_for(traffic_class) |
        (nic_.egress.feedback().needs_receipts(traffic_class) ? wire::receipts_option : 0);
    message.vendor = message.vendor_options != 0 ? wire::spindrift_vendor : 0;
    return message;
}

CmMessage ConnectionManager::compose(const Connection& connection, CmKind kind,
                                     std::span<const std::byte> private_data) {
    CmMessage message{.kind = kind,
                      .transaction_id = connection.transaction_id,
                      .local_id = connection.id,
                      .remote_id = connection.remote_id};
    std::ranges::copy(private_data, message.private_data.begin());
    return message;
}

void ConnectionManager::send(Connection& connection, const CmMessage& message, State next) {
    connection.message = message;
    connection.state = next;
    timers_.cancel(slot_of(connection.id));
    transmit(connection.request.path, message);
}

void ConnectionManager::send_until_answered(Connection& connection, const CmMessage& message, State next,
                                            Duration limit) {
    send(connection, message, next);
    connection.give_up_at = device_.now() + limit;
    timers_.set(slot_of(connection.id), device_.now() + std::min(retry_interval(), limit));
}

PeerExtensions ConnectionManager::extensions_in(const Connection& connection, const CmMessage& theirs) const {
    const std::uint32_t options = theirs.vendor == wire::spindrift_vendor ? theirs.vendor_options : 0;
    const std::uint32_t code = nic_.transport.recovery.code_for(connection.request.path.traffic_class);
    return {(options & ~wire::receipts_option) == code, (options & wire::receipts_option) != 0};
}

void ConnectionManager::report(const Connection& connection, CmEvent::Kind kind,
                               const CmMessage& message) const {
    const Path& path = connection.request.path;
    connection.channel->push_back({kind, connection.id, connection.context, path.destination, message,
                                   path.source.value_or(wire::IpAddress{}),
                                   extensions_in(connection, message)});
}

void ConnectionManager::end(const Connection& connection, CmEvent::Kind kind, const CmMessage& message) {
    if (connection.state == State::reply_sent || connection.state == State::established) {
        flush_qp(connection);
    }
    report(connection, kind, message);
    erase(connection);
}

}  // namespace spindrift::rnic
