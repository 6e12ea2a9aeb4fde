#include "rnic_emu/verbs/service/cm_ids.hpp"

namespace spindrift::rnic::verbs {
namespace {

using What = CmNotice::What;

constexpr std::errc invalid = std::errc::invalid_argument;
constexpr std::uint16_t first_free_port = 32768;
constexpr Duration vacancy_time = milliseconds(500);
constexpr std::size_t most_waiting_requests = 64;

std::span<const std::byte> private_data_of(const CmOffer& offer) {
    return std::span{offer.private_data}.first(
        std::min<std::size_t>(offer.private_length, offer.private_data.size()));
}

Endpoint endpoint_of(const CmOffer& offer, std::span<const std::byte> private_data) {
    return {.qpn = offer.qpn & 0xffffff,
            .responder_resources = offer.responder_resources,
            .initiator_depth = offer.initiator_depth,
            .rnr_retry_count = offer.rnr_retry_count,
            .private_data = private_data,
            .own_psn = Psn{offer.psn}};
}

CmOffer offer_in(const wire::CmMessage& message) {
    CmOffer offer{message.qpn, message.starting_psn.value(), message.responder_resources,
                  message.initiator_depth, message.rnr_retry_count};
    offer.queue_key = message.queue_key;
    const bool asks = message.kind == wire::CmKind::request || message.kind == wire::CmKind::lookup_request;
    const std::size_t skipped = asks ? sizeof(wire::IpCmHeader) : 0;
    offer.private_length = static_cast<std::uint8_t>(
        std::min(wire::private_data_length(message.kind) - skipped, offer.private_data.size()));
    std::copy_n(&message.private_data[skipped], offer.private_length, offer.private_data.begin());
    return offer;
}

std::vector<CmNotice> take_back(Channel& channel, Handle id) {
    return channel.take_back<CmNotice>([&](const CmNotice& notice) {
        return notice.id == id || (notice.what == What::requested && notice.listener == id);
    });
}

}  // namespace

CmIds::Id* CmIds::find(const Queues& owner, Handle handle) {
    const auto found = ids_.find(handle);
    return found != ids_.end() && found->second.owner == &owner ? &found->second : nullptr;
}

std::optional<Handle> CmIds::create(const Queues& owner, std::shared_ptr<Channel> channel, bool is_datagram) {
    if (counts_[&owner] == caps::cm_ids) {
        return std::nullopt;
    }
    while (ids_.contains(next_handle_) || next_handle_ == no_handle) {
        ++next_handle_;
    }
    ++counts_[&owner];
    ids_[next_handle_] = {&owner, std::move(channel), is_datagram};
    return next_handle_++;
}

Outcome CmIds::run(const Queues& owner, const CmCall& call, Created& reply) {
    using enum CmCall::Verb;
    std::shared_ptr<Channel> channel = owner.channel(call.channel);
    Id* id = find(owner, call.id);
    if (call.verb <= migrate && !channel) {
        return {invalid};
    }
    if (call.verb == create) {
        reply.handle = CmIds::create(owner, std::move(channel), call.is_datagram != 0).value_or(no_handle);
        return {reply.handle != no_handle ? std::errc{} : std::errc::not_enough_memory};
    }
    if (id == nullptr) {
        return {invalid};
    }
    switch (call.verb) {
        case migrate:
            CmIds::migrate(*id, call.id, channel);
            return {};
        case bind: {
            const std::errc error = CmIds::bind(*id, call.id, call.route.local_port);
            reply.handle = id->port;
            return {error};
        }
        case listen:
            return {CmIds::listen(*id)};
        case echo:
            id->channel->send(CmNotice{.what = call.echoed, .id = call.id, .status = call.status});
            return {};
        case connect:
            return {CmIds::connect(*id, call.id, call)};
        default:
            if (!id->connection) {
                return {invalid};
            }
            return {id->is_datagram ? answer_lookup(*id, call) : continue_connection(*id, call)};
    }
}

/// Its unread events go with it, and so do the ids of a listener's unread requests.
void CmIds::migrate(Id& id, Handle handle, const std::shared_ptr<Channel>& channel) {
    for (const CmNotice& notice : take_back(*std::exchange(id.channel, channel), handle)) {
        channel->send(notice);
        if (Id* child = notice.id != handle ? find(*id.owner, notice.id) : nullptr) {
            migrate(*child, notice.id, channel);
        }
    }
}

void CmIds::end_vacancies() {
    if (device_.now() < next_vacancy_end_) {
        return;
    }
    next_vacancy_end_ = device_.now() + vacancy_time / 10;
    std::erase_if(vacancies_, [&](const auto& entry) {
        if (entry.second.until > device_.now()) {
            return false;
        }
        device_.cm().stop_listening(entry.first);
        // Their senders ask again, and are then told that nothing listens.
        for (const CmEvent& request : entry.second.requests) {
            device_.cm().forget(request.id);
        }
        return true;
    });
}

std::errc CmIds::bind(Id& id, Handle handle, std::uint16_t port) {
    if (id.port != 0) {
        return invalid;
    }
    for (std::uint32_t tries = 0; port == 0 && tries < first_free_port; ++tries) {
        const auto next = static_cast<std::uint16_t>(next_port_++ | first_free_port);
        port = ports_.contains(id.service_at(next)) ? 0 : next;
    }
    if (port == 0 || !ports_.emplace(id.service_at(port), handle).second) {
        return std::errc::address_in_use;
    }
    id.port = port;
    return {};
}

std::errc CmIds::listen(Id& id) {
    if (id.port == 0 || id.connection) {
        return invalid;
    }
    if (const auto vacancy = vacancies_.extract(id.service_at(id.port))) {
        id.is_listening = true;
        for (const CmEvent& request : vacancy.mapped().requests) {
            on_request(request);
        }
    }
    const std::errc error =
        id.is_listening ? std::errc{} : device_.cm().listen(id.service_at(id.port), events_);
    id.is_listening = error == std::errc{};
    return error;
}

std::errc CmIds::connect(Id& id, Handle handle, const CmCall& call) {
    const CmRoute& route = call.route;
    if (id.connection || id.is_listening) {
        return invalid;
    }
    const auto header = wire::IpCmHeader::make(route.path.source, id.port, route.path.destination);
    const std::span<const std::byte> own = private_data_of(call.offer);
    std::vector<std::byte> private_data(sizeof header + own.size());
    wire::store(private_data.data(), header);
    std::ranges::copy(own, private_data.begin() + sizeof header);
    ConnectionId connection = 0;
    const ConnectRequest request{.path = path_of(route.path),
                                 .service_id = id.service_at(route.remote_port),
                                 .path_mtu = route.path_mtu,
                                 .ack_timeout = ack_timeout_of(route.ack_timeout_code),
                                 .retry_count = route.retry_count,
                                 .patience = device_.settings().connect_timeout};
    ConnectionManager& cm = device_.cm();
    const std::errc error =
        id.is_datagram ? cm.look_up(events_, request, private_data, connection)
                       : cm.connect(events_, request, endpoint_of(call.offer, private_data), connection);
    if (error == std::errc{}) {
        connections_[*(id.connection = connection)] = handle;
    }
    return error;
}

std::errc CmIds::continue_connection(Id& id, const CmCall& call) {
    ConnectionManager& cm = device_.cm();
    std::errc error = invalid;
    if (call.verb == CmCall::Verb::accept) {
        error = cm.accept(*id.connection, endpoint_of(call.offer, private_data_of(call.offer)));
    } else if (call.verb == CmCall::Verb::establish) {
        error = cm.establish(*id.connection);
    } else if (call.verb == CmCall::Verb::disconnect) {
        error = id.is_disconnecting ? std::errc{} : cm.disconnect(*id.connection);
        id.is_disconnecting = error == std::errc{};
    } else if (call.verb == CmCall::Verb::reject) {
        error = cm.reject(*id.connection, private_data_of(call.offer));
        if (error == std::errc{}) {
            drop_connection(id);
        }
    }
    return error;
}

std::errc CmIds::answer_lookup(Id& id, const CmCall& call) {
    const bool accepts = call.verb == CmCall::Verb::accept;
    if (!accepts && call.verb != CmCall::Verb::reject) {
        return invalid;
    }
    const std::errc error = device_.cm().answer_lookup(
        *id.connection, accepts ? std::optional{call.offer.qpn} : std::nullopt, private_data_of(call.offer));
    if (error == std::errc{}) {
        drop_connection(id);
    }
    return error;
}

/// In whichever way its state allows.
void CmIds::take_leave(ConnectionId connection) {
    ConnectionManager& cm = device_.cm();
    if (cm.reject(connection) != std::errc{} && cm.answer_lookup(connection, std::nullopt) != std::errc{}) {
        cm.disconnect(connection);
    }
}

void CmIds::drop_connection(Id& id) {
    connections_.erase(*id.connection);
    id.connection.reset();
    id.is_disconnecting = false;
}

std::errc CmIds::destroy(const Queues& owner, Handle handle) {
    Id* id = find(owner, handle);
    if (id == nullptr) {
        return invalid;
    }
    if (id->connection) {
        take_leave(*id->connection);
        drop_connection(*id);
    }
    if (id->is_listening) {
        vacancies_[id->service_at(id->port)] = {device_.now() + vacancy_time};
    }
    for (const CmNotice& unread : take_back(*id->channel, handle)) {
        if (unread.id != handle) {
            destroy(owner, unread.id);
        }
    }
    ports_.erase(id->service_at(id->port));
    ids_.erase(handle);
    --counts_[&owner];
    return {};
}

void CmIds::destroy_all(const Queues& owner) {
    std::vector<Handle> handles;
    for (const auto& [handle, id] : ids_) {
        if (id.owner == &owner) {
            id.channel->take_back<CmNotice>([](const CmNotice& /*notice*/) { return true; });
            handles.push_back(handle);
        }
    }
    for (const Handle handle : handles) {
        destroy(owner, handle);
    }
    counts_.erase(&owner);
}

void CmIds::on_request(const CmEvent& event) {
    const wire::CmMessage& request = event.message;
    if (const auto vacancy = vacancies_.find(request.service_id);
        vacancy != vacancies_.end() && vacancy->second.requests.size() < most_waiting_requests) {
        vacancy->second.requests.push_back(event);
        return;
    }
    const auto port = ports_.find(request.service_id);
    const Id* listener = port != ports_.end() ? &ids_.at(port->second) : nullptr;
    const auto handle = listener != nullptr && listener->is_listening
                            ? create(*listener->owner, listener->channel, listener->is_datagram)
                            : std::nullopt;
    if (!handle) {
        take_leave(event.id);
        return;
    }
    ids_.at(*handle).connection = event.id;
    connections_[event.id] = *handle;
    const CmRoute route{{event.peer, event.local, request.flow_label, request.traffic_class,
                         std::max(request.hop_limit, Path{}.hop_limit)},
                        request.path_mtu,
                        listener->port,
                        wire::view_as<wire::IpCmHeader>(request.private_data.data()).source_port.get(),
                        request.ack_timeout_code,
                        request.retry_count};
    listener->channel->send(CmNotice{What::requested, event.peer_has_recovery, *handle, port->second, 0,
                                     route, offer_in(request)});
}

void CmIds::on_event(const CmEvent& event) {
    using enum CmEvent::Kind;
    if (event.kind == requested) {
        on_request(event);
        return;
    }
    if (event.kind == closing) {
        device_.cm().disconnect(event.id);
    }
    const auto found = connections_.find(event.id);
    if (found == connections_.end()) {
        for (auto& [service, vacancy] : vacancies_) {
            std::erase_if(vacancy.requests, [&](const CmEvent& request) { return request.id == event.id; });
        }
        return;
    }
    Id& id = ids_.at(found->second);
    CmNotice notice{What::disconnected, event.peer_has_recovery, found->second};
    if (event.kind == established) {
        notice.what = What::established;
    } else if (event.kind == replied || event.kind == rejected) {
        notice.what = event.kind == replied ? What::replied : What::rejected;
        notice.status = static_cast<std::int32_t>(event.message.reject_reason);
        notice.offer = offer_in(event.message);
    } else if (event.kind == closed && id.is_datagram) {
        notice.status = static_cast<std::int32_t>(event.message.lookup_status);
        notice.what = notice.status == 0 ? What::established : What::unreachable;
        notice.offer = offer_in(event.message);
    } else if (event.kind == timed_out) {
        notice.what = id.is_disconnecting ? What::disconnected : What::unreachable;
        notice.status = -ETIMEDOUT;
    }
    id.channel->send(notice);
    if (event.kind != established && event.kind != replied) {
        drop_connection(id);
    }
}

}  // namespace spindrift::rnic::verbs
