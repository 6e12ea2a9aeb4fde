// Connecting and disconnecting, and the events that tell of it.
#include <fcntl.h>
#include <sys/epoll.h>

#include "rnic_emu/verbs/library/cm.hpp"

namespace spindrift::rnic::verbs {
namespace {

using Verb = CmCall::Verb;
using What = CmNotice::What;

constexpr std::size_t request_private_bytes = 56;
constexpr std::size_t reject_private_bytes = 148;
constexpr std::size_t lookup_private_bytes = 180;

struct Event : rdma_cm_event {
    /// The id that it counts against: a request's is the listener.
    CmId* holder = nullptr;
    CmOffer offer{};
};

int set_private_data(CmOffer& offer, const void* data, std::size_t length, std::size_t most) {
    if (length > most) {
        return refuse(EINVAL, "private_data_len is %zu, and this message has room for %zu", length, most);
    }
    offer.private_length = static_cast<std::uint8_t>(data != nullptr ? length : 0);
    std::copy_n(static_cast<const std::byte*>(data), offer.private_length, offer.private_data.begin());
    return 0;
}

/// What `own` holds already is the most that there is, and the default.
int read_parameters(CmId& id, const rdma_conn_param* given, std::size_t most_private) {
    CmOffer& own = id.own;
    own.qpn = id.qp != nullptr ? id.qp->qp_num : 0;
    own.rnr_retry_count = endless_rnr_retries;
    if (given == nullptr) {
        return id.qp != nullptr ? 0 : EINVAL;
    }
    own.qpn = id.qp != nullptr ? own.qpn : given->qp_num;
    own.rnr_retry_count = std::min(given->rnr_retry_count, endless_rnr_retries);
    if (given->responder_resources != RDMA_MAX_RESP_RES) {
        own.responder_resources = given->responder_resources;
    }
    if (given->initiator_depth != RDMA_MAX_INIT_DEPTH) {
        own.initiator_depth = given->initiator_depth;
    }
    if (std::max(own.responder_resources, own.initiator_depth) > limits::reads) {
        return refuse(EINVAL, "responder_resources is %u and initiator_depth %u; the most is %u",
                      own.responder_resources, own.initiator_depth, limits::reads);
    }
    return set_private_data(own, given->private_data, given->private_data_len, most_private);
}

CmId* take_request(Cm& cm, CmId& listener, const CmNotice& notice) {
    auto* id = new CmId{};
    id->cm = &cm;
    id->handle = notice.id;
    id->channel = listener.channel;
    id->context = listener.context;
    id->ps = listener.ps;
    id->qp_type = listener.qp_type;
    id->state = CmId::State::connecting;
    id->connection = notice.route;
    id->ack_timeout_code = listener.ack_timeout_code;
    id->attach();
    if (!id->is_datagram()) {
        id->publish_path();
    }
    id->learn(notice);
    id->cm->ids.enter(id->handle, *id);
    id->call(Verb::take);
    if (listener.is_synchronous != 0) {
        rdma_migrate_id(id, nullptr);
    }
    return id;
}

/// A program that has given its id no QP starts that itself, and then calls `rdma_establish`.
void take_reply(CmId& id, const CmNotice& notice, Event& event) {
    id.learn(notice);
    id.state = CmId::State::connected;
    event.event = RDMA_CM_EVENT_CONNECT_RESPONSE;
    if (id.qp != nullptr) {
        int error = id.start_qp();
        error = error != 0 ? error : id.call(Verb::establish);
        event.event = error == 0 ? RDMA_CM_EVENT_ESTABLISHED : RDMA_CM_EVENT_CONNECT_ERROR;
        event.status = -error;
    }
    if (event.status != 0) {
        id.move_qp(IBV_QPS_ERR);
        id.call(Verb::reject);
    }
}

Event* translate(Cm& cm, CmId& holder, const CmNotice& notice) {
    // By the values of `CmNotice::What`.
    constexpr std::array types{
        RDMA_CM_EVENT_ADDR_RESOLVED,   RDMA_CM_EVENT_ADDR_ERROR,       RDMA_CM_EVENT_ROUTE_RESOLVED,
        RDMA_CM_EVENT_CONNECT_REQUEST, RDMA_CM_EVENT_CONNECT_RESPONSE, RDMA_CM_EVENT_ESTABLISHED,
        RDMA_CM_EVENT_REJECTED,        RDMA_CM_EVENT_UNREACHABLE,      RDMA_CM_EVENT_DISCONNECTED,
        RDMA_CM_EVENT_TIMEWAIT_EXIT,   RDMA_CM_EVENT_MULTICAST_JOIN};
    static_assert(types.size() == static_cast<std::size_t>(What::joined) + 1);
    auto* event = new Event{{&holder, nullptr, types[static_cast<std::size_t>(notice.what)], notice.status},
                            &holder,
                            notice.offer};
    const CmOffer& offer = event->offer;
    event->param.conn = {.private_data = offer.private_length > 0 ? offer.private_data.data() : nullptr,
                         .private_data_len = offer.private_length,
                         .responder_resources = offer.initiator_depth,
                         .initiator_depth = offer.responder_resources,
                         .retry_count = notice.route.retry_count,
                         .rnr_retry_count = offer.rnr_retry_count,
                         .qp_num = offer.qpn};
    if (notice.what == What::requested) {
        event->listen_id = &holder;
        event->id = take_request(cm, holder, notice);
    } else if (notice.what == What::replied) {
        take_reply(holder, notice, *event);
    } else if (notice.what == What::joined) {
        holder.finish_joining(notice.route.path.destination, *event);
    } else if (notice.what == What::address_error && holder.state == CmId::State::has_address) {
        holder.state = CmId::State::bound;
        refuse(0, "rdma_resolve_addr: no host answers at %s",
               to_string(holder.connection.path.destination).c_str());
    } else if (notice.what == What::rejected) {
        holder.move_qp(IBV_QPS_ERR);
    } else if (notice.what == What::disconnected) {
        holder.state = CmId::State::disconnected;
    } else if (notice.what == What::established && holder.is_datagram()) {
        const rdma_conn_param answer = event->param.conn;
        event->param.ud = {answer.private_data, answer.private_data_len, holder.address_attributes(),
                           offer.qpn, offer.queue_key};
    }
    return event;
}

/// Gives an errno value, or the device that the notice is from.
std::pair<int, Cm*> read_notice(const CmChannel& original, CmNotice& notice) {
    // Another thread may destroy it meanwhile.
    const CmChannel channel = original;  // NOLINT(performance-unnecessary-copy-initialization)
    if (channel.feeds.size() == 1) {
        return {channel.reader.next(channel.fd, notice), channel.feeds.front().cm};
    }
    for (epoll_event ready{};;) {
        const bool may_block = (fcntl(channel.fd, F_GETFL) & O_NONBLOCK) == 0;
        // Unlike a read, it is not restarted after a signal.
        if (const auto count = TEMP_FAILURE_RETRY(epoll_wait(channel.fd, &ready, 1, may_block ? -1 : 0));
            count <= 0) {
            return {count == 0 ? EAGAIN : errno, nullptr};
        }
        const CmChannel::Feed& feed = channel.feeds[ready.data.u64];
        if (const int error = channel.reader.next(feed.descriptor, notice); error != EAGAIN) {
            return {error, feed.cm};
        }
    }
}

}  // namespace

void CmId::learn(const CmNotice& notice) {
    peer = notice.offer;
    knows_peer = true;
    own.responder_resources = std::min(peer.initiator_depth, limits::reads);
    own.initiator_depth = std::min(peer.responder_resources, limits::reads);
}

int CmId::finish_call(int error) {
    if (error != 0 || is_synchronous == 0) {
        return error;
    }
    if (event != nullptr) {
        rdma_ack_cm_event(std::exchange(event, nullptr));
    }
    if (rdma_get_cm_event(channel, &event) != 0) {
        return errno;
    }
    // A positive status is the peer's reason for refusing.
    return event->event == RDMA_CM_EVENT_REJECTED || event->status > 0 ? ECONNREFUSED : -event->status;
}

extern "C" {

int rdma_connect(rdma_cm_id* id, rdma_conn_param* conn_param) {
    CmId& own = CmId::of(id);
    if (own.state != CmId::State::has_route) {
        return fail_negative(refuse(
            EINVAL, "rdma_connect: the id's route has to be resolved first, and it connects only once"));
    }
    own.own.responder_resources = own.own.initiator_depth = limits::reads;
    own.connection.retry_count =
        std::min<std::uint8_t>(conn_param != nullptr ? conn_param->retry_count : 7, 7);
    own.connection.ack_timeout_code = own.ack_timeout_code.value_or(own.connection.ack_timeout_code);
    int error =
        read_parameters(own, conn_param, own.is_datagram() ? lookup_private_bytes : request_private_bytes);
    // Another thread may take the answer before the call returns.
    own.state = CmId::State::connecting;
    error = error != 0 ? error : own.call(Verb::connect, {.route = own.connection, .offer = own.own});
    if (error != 0) {
        own.state = CmId::State::has_route;
    }
    return fail_negative(own.finish_call(error));
}

int rdma_accept(rdma_cm_id* id, rdma_conn_param* conn_param) {
    CmId& own = CmId::of(id);
    if (own.state != CmId::State::connecting || !own.knows_peer) {
        return fail_negative(EINVAL);
    }
    int error = read_parameters(own, conn_param, own.own.private_data.size());
    if (own.is_datagram()) {
        return fail_negative(error != 0 ? error : own.call(Verb::accept, {.offer = own.own}));
    }
    own.own.initiator_depth = std::min(own.own.initiator_depth, own.peer.responder_resources);
    error = error != 0 ? error : own.start_qp();
    if (error == 0) {
        own.state = CmId::State::connected;
        error = own.call(Verb::accept, {.offer = own.own});
    }
    return fail_negative(own.finish_call(error));
}

int rdma_reject(rdma_cm_id* id, const void* private_data, std::uint8_t private_data_len) {
    CmOffer offer{};
    const int error = set_private_data(offer, private_data, private_data_len, reject_private_bytes);
    return fail_negative(error != 0 ? error : CmId::of(id).call(Verb::reject, {.offer = offer}));
}

int rdma_establish(rdma_cm_id* id) {
    return fail_negative(id->qp != nullptr ? EINVAL : CmId::of(id).call(Verb::establish));
}

/// The RNIC repeats its reply until the peer confirms it, so the event comes without this hint.
int rdma_notify(rdma_cm_id* id, ibv_event_type event) {
    return fail_negative(event == IBV_EVENT_COMM_EST && CmId::of(id).knows_peer ? 0 : EINVAL);
}

int rdma_disconnect(rdma_cm_id* id) {
    CmId& own = CmId::of(id);
    own.move_qp(IBV_QPS_ERR);
    if (own.state != CmId::State::connected) {
        return fail_negative(own.state == CmId::State::disconnected ? 0 : EINVAL);
    }
    // If the peer was first, the RNIC has no connection left, and that event is on its way.
    const int error = own.call(Verb::disconnect);
    return fail_negative(own.finish_call(error == ENODEV ? error : 0));
}

int rdma_get_cm_event(rdma_event_channel* channel, rdma_cm_event** event) {
    if (event == nullptr) {
        return fail_negative(EINVAL);
    }
    for (CmNotice notice{};;) {
        const auto [error, cm] = read_notice(*static_cast<CmChannel*>(channel), notice);
        if (error != 0) {
            return fail_negative(error);
        }
        const bool is_request = notice.what == What::requested;
        if (CmId* holder = cm->ids.report(is_request ? notice.listener : notice.id)) {
            *event = translate(*cm, *holder, notice);
            return 0;
        }
        if (is_request) {
            cm->context.destroy(Kind::cm_id, notice.id);
        }
    }
}

int rdma_ack_cm_event(rdma_cm_event* event) {
    if (event == nullptr) {
        return fail_negative(EINVAL);
    }
    const std::unique_ptr<Event> own{static_cast<Event*>(event)};
    if (own->holder != nullptr) {
        own->holder->events.acknowledge(1);
    }
    return 0;
}

int rdma_get_request(rdma_cm_id* listen, rdma_cm_id** id) {
    CmId& listener = CmId::of(listen);
    rdma_cm_event* event = nullptr;
    if (listener.is_synchronous == 0) {
        return fail_negative(EINVAL);
    }
    while (rdma_get_cm_event(listen->channel, &event) == 0) {
        if (event->event != RDMA_CM_EVENT_CONNECT_REQUEST) {
            rdma_ack_cm_event(event);
            continue;
        }
        // The new id keeps the event, which must not keep the listener from being destroyed.
        std::exchange(static_cast<Event*>(event)->holder, nullptr)->events.acknowledge(1);
        rdma_cm_id* made = event->id;
        made->event = event;
        if (auto init = listener.qp_template; init && rdma_create_qp(made, listen->pd, &*init) != 0) {
            const int error = errno;
            rdma_destroy_id(made);
            return fail_negative(error);
        }
        *id = made;
        return 0;
    }
    return -1;
}

}  // extern "C"
}  // namespace spindrift::rnic::verbs
