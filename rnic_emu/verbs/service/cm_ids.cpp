#include "rnic_emu/verbs/service/cm_ids.hpp"

namespace spindrift::rnic::verbs {
namespace {

using What = CmNotice::What;

constexpr std::errc invalid = std::errc::invalid_argument;
constexpr std::size_t most_waiting_requests = 4096;
/// Linux's versions wait from 0.5 to 2 s on RoCE.
constexpr Duration time_wait = seconds(1);
// As in Linux, which also gives up on a neighbour after three requests.
constexpr std::int32_t max_backlog = 1024;
constexpr std::int32_t longest_resolution_ms = 3000;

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

CmIds::CmIds(Device& device, const HostTest& is_host)
    : device_(device),
      is_host_(is_host),
      ports_(device.environment().lane,
             device.environment().siblings != nullptr ? device.environment().siblings->count() : 1) {
    device_.cm().listen_to_others(&events_);
}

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
    ids_[next_handle_] = {&owner, std::move(channel), {is_datagram}};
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
            const std::errc error = CmIds::bind(*id, call.id, call);
            reply.handle = id->binding.port;
            return {error};
        }
        case listen:
            return {CmIds::listen(*id, call.status)};
        case take:
            note_taken(*id);
            return {};
        case resolve:
            if (!device_.port().addressing(path_of(call.route.path), true)) {
                return {std::errc::network_unreachable};
            }
            std::erase_if(resolutions_, [&](const Resolution& each) { return each.id == call.id; });
            if (const Resolution begun{
                    call.id, call.route.path.destination, device_.now(),
                    device_.now() + milliseconds(std::clamp(call.status, 100, longest_resolution_ms))};
                !pursue(begun)) {
                resolutions_.push_back(begun);
            }
            return {};
        case echo:
            id->channel->send(
                CmNotice{.what = call.echoed, .id = call.id, .status = call.status, .route = call.route});
            return {};
        case connect:
            return {CmIds::connect(*id, call.id, call)};
        default:
            if (!id->connection) {
                return {invalid};
            }
            return {id->binding.is_datagram ? answer_lookup(*id, call) : continue_connection(*id, call)};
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

void CmIds::expire() {
    const Time now = device_.now();
    for (; !time_waits_.empty() && time_waits_.front().first <= now; time_waits_.pop_front()) {
        if (const auto found = ids_.find(time_waits_.front().second); found != ids_.end()) {
            found->second.channel->send(CmNotice{What::time_wait_over, found->first});
        }
    }
    next_deadline_ = time_waits_.empty() ? Time::never() : time_waits_.front().first;
    std::erase_if(resolutions_, [&](const Resolution& each) { return pursue(each); });
    std::erase_if(waiting_, [&](const Waiting& each) {
        if (each.until > now) {
            next_deadline_ = std::min(next_deadline_, each.until);
            return false;
        }
        device_.cm().turn_away(each.request.id);
        return true;
    });
}

bool CmIds::pursue(const Resolution& resolution) {
    const auto found = ids_.find(resolution.id);
    if (found == ids_.end()) {
        return true;
    }
    const Time now = device_.now();
    const bool may_exist = resolution.host.is_multicast() ||
                           device_.port().interface().owns(resolution.host) || is_host_(resolution.host);
    if (may_exist && device_.resolve(resolution.host)) {
        found->second.channel->send(CmNotice{What::address_resolved, resolution.id});
    } else if (!may_exist || now >= resolution.until) {
        found->second.channel->send(CmNotice{.what = What::address_error,
                                             .id = resolution.id,
                                             .status = may_exist ? -ETIMEDOUT : -EHOSTUNREACH});
    } else {
        next_deadline_ = std::min({next_deadline_, resolution.until,
                                   now + std::max((now - resolution.began) / 4, microseconds(2))});
        return false;
    }
    return true;
}

void CmIds::note_taken(Id& id) {
    if (const auto listener = ids_.find(std::exchange(id.unread_at, std::nullopt).value_or(no_handle));
        listener != ids_.end()) {
        ++listener->second.backlog_left;
    }
}

std::errc CmIds::bind(Id& id, Handle handle, const CmCall& call) {
    if (id.binding.port != 0) {
        return invalid;
    }
    Binding binding{id.binding.is_datagram, call.route.local_port, call.route.path.source,
                    call.has_both_versions != 0};
    if (!ports_.bind(handle, binding)) {
        return std::errc::address_in_use;
    }
    id.binding = binding;
    return {};
}

std::errc CmIds::listen(Id& id, std::int32_t backlog) {
    if (id.binding.port == 0 || id.connection) {
        return invalid;
    }
    if (device_.cm().is_listening(id.binding.service()) ||
        (!id.is_listening && !device_.cm().attract(id.binding.service()))) {
        return std::errc::address_in_use;
    }
    if (!std::exchange(id.is_listening, true)) {
        id.backlog_left = backlog > 0 ? std::min(backlog, max_backlog) : max_backlog;
    }
    std::erase_if(waiting_, [&](const Waiting& each) { return pass_to_listener(each.request); });
    return {};
}

std::errc CmIds::connect(Id& id, Handle handle, const CmCall& call) {
    const CmRoute& route = call.route;
    if (id.connection || id.is_listening) {
        return invalid;
    }
    const auto header = wire::IpCmHeader::make(route.path.source, id.binding.port, route.path.destination);
    const std::span<const std::byte> own = private_data_of(call.offer);
    std::vector<std::byte> private_data(sizeof header + own.size());
    wire::store(private_data.data(), header);
    std::ranges::copy(own, private_data.begin() + sizeof header);
    ConnectionId connection = 0;
    const ConnectRequest request{.path = path_of(route.path),
                                 .service_id = id.binding.service_at(route.remote_port),
                                 .path_mtu = route.path_mtu,
                                 .ack_timeout = ack_timeout_of(route.ack_timeout_code),
                                 .retry_count = route.retry_count,
                                 .patience = device_.settings().connect_timeout};
    ConnectionManager& cm = device_.cm();
    const std::errc error =
        id.binding.is_datagram
            ? cm.look_up(events_, request, private_data, connection)
            : cm.connect(events_, request, endpoint_of(call.offer, private_data), connection);
    if (error == std::errc{}) {
        connections_[*(id.connection = connection)] = handle;
        id.own_qpn = call.offer.qpn;
    }
    return error;
}

std::errc CmIds::continue_connection(Id& id, const CmCall& call) {
    ConnectionManager& cm = device_.cm();
    std::errc error = invalid;
    if (call.verb == CmCall::Verb::accept) {
        error = cm.accept(*id.connection, endpoint_of(call.offer, private_data_of(call.offer)));
        id.own_qpn = call.offer.qpn;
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
    if (id.accepted_on != 0) {
        ports_.forget_accepted(std::exchange(id.accepted_on, 0), id.peer);
    }
    if (const auto entry = std::exchange(id.extensions, std::nullopt)) {
        extensions_.erase(*entry);
    }
}

std::errc CmIds::destroy(const Queues& owner, Handle handle) {
    Id* id = find(owner, handle);
    if (id == nullptr) {
        return invalid;
    }
    note_taken(*id);
    if (id->connection) {
        take_leave(*id->connection);
        drop_connection(*id);
    }
    if (id->is_listening) {
        device_.cm().release(id->binding.service());
        ports_.note_closed_listener(device_.now(), id->binding);
    }
    for (const CmNotice& unread : take_back(*id->channel, handle)) {
        if (unread.id != handle) {
            destroy(owner, unread.id);
        }
    }
    ports_.unbind(handle, id->binding);
    ids_.erase(handle);
    if (--counts_[&owner] == 0) {
        counts_.erase(&owner);
    }
    return {};
}

void CmIds::destroy_all(const Queues& owner, const Channel* channel) {
    std::vector<Handle> handles;
    for (const auto& [handle, id] : ids_) {
        if (id.owner == &owner && (channel == nullptr || id.channel.get() == channel)) {
            id.channel->take_back<CmNotice>([](const CmNotice& /*notice*/) { return true; });
            handles.push_back(handle);
        }
    }
    for (const Handle handle : handles) {
        destroy(owner, handle);
    }
}

void CmIds::disconnect_all(const Queues& owner, const std::set<Qpn>& qpns) {
    for (auto& [handle, id] : ids_) {
        if (id.owner == &owner && id.connection && !id.binding.is_datagram && qpns.contains(id.own_qpn)) {
            continue_connection(id, {.verb = CmCall::Verb::disconnect});
        }
    }
}

/// From here on the peer waits for the program, which may be slow to read its events.
void CmIds::learn_peer(Id& id, const CmEvent& event) {
    device_.cm().ask_for_time(event.id);
    id.peer = event.peer;
    if (!id.binding.is_datagram && !id.extensions) {
        id.extensions = extensions_.emplace(std::pair{id.peer, event.message.qpn}, event.extensions);
    }
}

void CmIds::on_request(const CmEvent& event) {
    if (pass_to_listener(event)) {
        return;
    }
    const Time until = ports_.patience_for(device_.now(), event.message.service_id, event.peer, event.local);
    if (until <= device_.now() || waiting_.size() == most_waiting_requests) {
        device_.cm().turn_away(event.id);
        return;
    }
    device_.cm().ask_for_time(event.id);
    waiting_.push_back({until, event});
    next_deadline_ = std::min(next_deadline_, until);
}

bool CmIds::pass_to_listener(const CmEvent& event) {
    const wire::CmMessage& request = event.message;
    const auto holder = ports_.find(request.service_id, event.local);
    if (!holder || !ids_.at(*holder).is_listening) {
        return false;
    }
    Id& listener = ids_.at(*holder);
    const auto handle = listener.backlog_left > 0
                            ? create(*listener.owner, listener.channel, listener.binding.is_datagram)
                            : std::nullopt;
    if (!handle) {
        take_leave(event.id);
        return true;
    }
    Id& id = ids_.at(*handle);
    id.unread_at = holder;
    --listener.backlog_left;
    connections_[*(id.connection = event.id)] = *handle;
    learn_peer(id, event);
    ports_.note_accepted(id.accepted_on = listener.binding.port, id.peer);
    const CmRoute route{{event.peer, event.local, request.flow_label, request.traffic_class,
                         std::max(request.hop_limit, Path{}.hop_limit)},
                        request.path_mtu,
                        listener.binding.port,
                        wire::view_as<wire::IpCmHeader>(request.private_data.data()).source_port.get(),
                        request.ack_timeout_code,
                        request.retry_count};
    listener.channel->send(CmNotice{What::requested, *handle, *holder, 0, route, offer_in(request)});
    return true;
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
        std::erase_if(waiting_, [&](const Waiting& each) { return each.request.id == event.id; });
        return;
    }
    Id& id = ids_.at(found->second);
    CmNotice notice{What::disconnected, found->second};
    if (event.kind == established) {
        notice.what = What::established;
    } else if (event.kind == replied || event.kind == rejected) {
        notice.what = event.kind == replied ? What::replied : What::rejected;
        notice.status = static_cast<std::int32_t>(event.message.reject_reason);
        notice.offer = offer_in(event.message);
    } else if (event.kind == closed && id.binding.is_datagram) {
        notice.status = static_cast<std::int32_t>(event.message.lookup_status);
        notice.what = notice.status == 0 ? What::established : What::unreachable;
        notice.offer = offer_in(event.message);
    } else if (event.kind == timed_out) {
        notice.what = id.is_disconnecting ? What::disconnected : What::unreachable;
        notice.status = -ETIMEDOUT;
    }
    id.channel->send(notice);
    if (notice.what == What::disconnected) {
        time_waits_.emplace_back(device_.now() + time_wait, notice.id);
        next_deadline_ = std::min(next_deadline_, time_waits_.front().first);
    }
    if (event.kind == replied) {
        learn_peer(id, event);
    } else if (event.kind != established) {
        drop_connection(id);
    }
}

}  // namespace spindrift::rnic::verbs
