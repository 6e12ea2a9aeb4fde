// Shared receive queues, and the domains that XRC has them in.
#include <fcntl.h>

#include "rnic_emu/verbs/library/objects.hpp"

namespace spindrift::rnic::verbs {
namespace {

ibv_srq* create_srq(ibv_context* device, ibv_srq_init_attr_ex* init) {
    const auto has = [&](std::uint32_t parts) { return (init->comp_mask & parts) == parts; };
    const ibv_srq_type type = has(IBV_SRQ_INIT_ATTR_TYPE) ? init->srq_type : IBV_SRQT_BASIC;
    const bool is_extended = type == IBV_SRQT_XRC;
    ibv_srq_attr& wanted = init->attr;
    if (type > IBV_SRQT_XRC) {
        return fail_null(refuse(EOPNOTSUPP, "ibv_create_srq_ex: the device lacks tag matching"));
    }
    if (!has(IBV_SRQ_INIT_ATTR_PD) || (is_extended && !has(IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ))) {
        return fail_null(refuse(
            EINVAL, "ibv_create_srq_ex: comp_mask is %#x; it needs a PD, and for XRC a domain and a CQ",
            init->comp_mask));
    }
    if (wanted.max_wr == 0 || wanted.max_wr > limits::work_requests || wanted.max_sge > limits::sges) {
        return fail_null(refuse(
            EINVAL, "ibv_create_srq: max_wr is %u and max_sge %u; they must be from 1 to %u, and at most %u",
            wanted.max_wr, wanted.max_sge, limits::work_requests, limits::sges));
    }
    Context& context = Context::of(device);
    ibv_pd* const pd = init->pd;
    const std::uint32_t sges = std::max(wanted.max_sge, 1U);
    auto srq = std::make_unique<Srq>();
    srq->cookie = context.new_cookie();
    os::Descriptor memory;
    const auto [error, created] =
        context.ask(CreateSrq{srq->cookie, pd->handle, wanted.max_wr, sges,
                              is_extended ? static_cast<Xrcd*>(init->xrcd)->handle : no_handle,
                              is_extended ? init->cq->handle : no_handle},
                    {&memory, 1});
    if (error != 0) {
        return fail_null(error);
    }
    const RingShape shape = RingShape::of_receives(wanted.max_wr, sges);
    srq->memory = {memory, shape.bytes()};
    if (!srq->memory) {
        context.destroy(Kind::srq, created.handle);
        return fail_null(ENOMEM);
    }
    srq->receives.ring = {srq->memory.data(), shape};
    srq->receives.freed = &srq->receives.ring.header().consumed;
    srq->receives.sges = wanted.max_sge = sges;
    srq->context = pd->context;
    srq->srq_context = init->srq_context;
    srq->number = is_extended ? std::optional{created.number} : std::nullopt;
    srq->pd = pd;
    srq->handle = created.handle;
    context.srqs.enter(srq->cookie, *srq);
    return srq.release();
}

/// Its file would let other processes share it, which they cannot here.
ibv_xrcd* open_xrcd(ibv_context* device, ibv_xrcd_init_attr* init) {
    if ((init->oflags & O_CREAT) == 0) {
        return fail_null(
            refuse(EOPNOTSUPP,
                   "ibv_open_xrcd: oflags lacks O_CREAT, and a domain cannot be shared through its file"));
    }
    const auto [error, created] = Context::of(device).ask(AllocatePd{});
    return error == 0 ? new Xrcd{{device}, created.handle} : fail_null(error);
}

int close_xrcd(ibv_xrcd* domain) {
    const auto* own = static_cast<Xrcd*>(domain);
    const int error = Context::of(own->context).destroy(Kind::pd, own->handle);
    if (error == 0) {
        delete own;
    }
    return fail_errno(error == EBUSY ? refuse(error, "ibv_close_xrcd: a QP or an SRQ is still in it")
                                     : error);
}

}  // namespace

void install_shared_receive_queues(Context& context) {
    context.create_srq_ex = create_srq;
    context.open_xrcd = open_xrcd;
    context.close_xrcd = close_xrcd;
    context.get_srq_num = [](ibv_srq* srq, std::uint32_t* number) {
        const std::optional<std::uint32_t> own = static_cast<Srq*>(srq)->number;
        *number = own.value_or(0);
        return own ? 0 : refuse(EOPNOTSUPP, "ibv_get_srq_num: only an SRQ of XRC has a number");
    };
}

extern "C" {

ibv_srq* ibv_create_srq(ibv_pd* pd, ibv_srq_init_attr* srq_init_attr) {
    ibv_srq_init_attr_ex init{.srq_context = srq_init_attr->srq_context,
                              .attr = srq_init_attr->attr,
                              .comp_mask = IBV_SRQ_INIT_ATTR_PD,
                              .pd = pd};
    ibv_srq* srq = create_srq(pd->context, &init);
    srq_init_attr->attr = init.attr;
    return srq;
}

int ibv_modify_srq(ibv_srq* srq, ibv_srq_attr* srq_attr, int srq_attr_mask) {
    if ((srq_attr_mask & ~IBV_SRQ_LIMIT) != 0) {
        return fail_errno(refuse((srq_attr_mask & IBV_SRQ_MAX_WR) != 0 ? EOPNOTSUPP : EINVAL,
                                 "ibv_modify_srq: the mask is %#x, and only IBV_SRQ_LIMIT can change",
                                 srq_attr_mask));
    }
    return srq_attr_mask == 0
               ? 0
               : fail_errno(Context::of(srq->context).ask(ArmSrq{srq->handle, srq_attr->srq_limit}).error);
}

int ibv_query_srq(ibv_srq* srq, ibv_srq_attr* srq_attr) {
    const auto [error, status] = Context::of(srq->context).ask(QuerySrq{srq->handle});
    const WorkRing& receives = static_cast<Srq*>(srq)->receives;
    *srq_attr = {receives.ring.capacity(), receives.sges, status.limit};
    return fail_errno(error);
}

int ibv_destroy_srq(ibv_srq* srq) {
    Context& context = Context::of(srq->context);
    const int error = context.destroy(Kind::srq, srq->handle);
    if (Srq& own = *static_cast<Srq*>(srq); error == 0) {
        context.srqs.leave(own.cookie, own);
        delete &own;
    }
    return fail_errno(error == EBUSY ? refuse(error, "ibv_destroy_srq: a QP still uses it") : error);
}

}  // extern "C"
}  // namespace spindrift::rnic::verbs
