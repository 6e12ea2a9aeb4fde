// Completion events and asynchronous events.
#include "rnic_emu/verbs/library/objects.hpp"

namespace spindrift::rnic::verbs {
namespace {

/// By the values of `AsyncEvent::Kind`.
constexpr std::array queue_events{
    IBV_EVENT_COMM_EST, IBV_EVENT_QP_ACCESS_ERR,       IBV_EVENT_QP_REQ_ERR,
    IBV_EVENT_QP_FATAL, IBV_EVENT_QP_LAST_WQE_REACHED, IBV_EVENT_SRQ_LIMIT_REACHED};
static_assert(queue_events.size() == static_cast<std::size_t>(AsyncEvent::Kind::srq_limit_reached) + 1);

/// False if its queue has been destroyed since.
bool translate(Context& context, const Notice& notice, ibv_async_event& event) {
    using enum Notice::What;
    if (notice.what == port_up || notice.what == port_down) {
        event.event_type = notice.what == port_up ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR;
        event.element.port_num = only_port;
        return true;
    }
    if (notice.what == cq_overrun) {
        event.event_type = IBV_EVENT_CQ_ERR;
        return (event.element.cq = ibv_cq_ex_to_cq(context.cqs.report(notice.cookie))) != nullptr;
    }
    event.event_type =
        notice.what == srq_error ? IBV_EVENT_SRQ_ERR : queue_events[static_cast<std::size_t>(notice.kind)];
    if (notice.what == srq_error || notice.kind == AsyncEvent::Kind::srq_limit_reached) {
        return (event.element.srq = context.srqs.report(notice.cookie)) != nullptr;
    }
    Qp* qp = context.qps.report(notice.cookie);
    event.element.qp = qp != nullptr ? &qp->qp_base : nullptr;
    return qp != nullptr;
}

}  // namespace

extern "C" {

int ibv_get_cq_event(ibv_comp_channel* channel, ibv_cq** cq, void** cq_context) {
    if (const int error = Context::of(channel->context).follow_fork()) {
        return fail_negative(error);
    }
    for (Cookie cookie = 0;;) {
        if (const int error = static_cast<CompletionChannel*>(channel)->reader.next(channel->fd, cookie)) {
            return fail_negative(error);
        }
        if (Cq* found = Context::of(channel->context).cqs.report(cookie)) {
            *cq = ibv_cq_ex_to_cq(found);
            *cq_context = found->cq_context;
            return 0;
        }
    }
}

void ibv_ack_cq_events(ibv_cq* cq, unsigned nevents) {
    Cq::of(cq).events.acknowledge(nevents);
}

int ibv_get_async_event(ibv_context* context, ibv_async_event* event) {
    Context& own = Context::of(context);
    for (Notice notice{};;) {
        const int error = own.reader.next(context->async_fd, notice);
        if (error == ENODEV && !own.has_reported_loss.exchange(true)) {
            *event = {.event_type = IBV_EVENT_DEVICE_FATAL};
            return 0;
        }
        if (error != 0 || translate(own, notice, *event)) {
            return fail_negative(error);
        }
    }
}

void ibv_ack_async_event(ibv_async_event* event) {
    const ibv_event_type type = event->event_type;
    if (type == IBV_EVENT_CQ_ERR) {
        Cq::of(event->element.cq).events.acknowledge(1);
    } else if (type == IBV_EVENT_SRQ_ERR || type == IBV_EVENT_SRQ_LIMIT_REACHED) {
        static_cast<Srq*>(event->element.srq)->events.acknowledge(1);
    } else if (std::ranges::count(queue_events, type) > 0) {
        Qp::of(event->element.qp).events.acknowledge(1);
    }
}

}  // extern "C"
}  // namespace spindrift::rnic::verbs
