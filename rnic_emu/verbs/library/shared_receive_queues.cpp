// Shared receive queues.
#include "rnic_emu/verbs/library/objects.hpp"

namespace spindrift::rnic::verbs {

extern "C" {

ibv_srq* ibv_create_srq(ibv_pd* pd, ibv_srq_init_attr* srq_init_attr) {
    Context& context = Context::of(pd->context);
    ibv_srq_attr& wanted = srq_init_attr->attr;
    const std::uint32_t sges = std::max(wanted.max_sge, 1U);
    auto srq = std::make_unique<Srq>();
    srq->cookie = context.new_cookie();
    os::Descriptor memory;
    const auto [error, created] =
        context.ask(CreateSrq{srq->cookie, pd->handle, wanted.max_wr, sges}, {&memory, 1});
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
    srq->srq_context = srq_init_attr->srq_context;
    srq->pd = pd;
    srq->handle = created.handle;
    context.srqs.enter(srq->cookie, *srq);
    return srq.release();
}

int ibv_modify_srq(ibv_srq* srq, ibv_srq_attr* srq_attr, int srq_attr_mask) {
    if ((srq_attr_mask & ~IBV_SRQ_LIMIT) != 0) {
        return fail_errno((srq_attr_mask & IBV_SRQ_MAX_WR) != 0 ? EOPNOTSUPP : EINVAL);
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
    return fail_errno(error);
}

}  // extern "C"
}  // namespace spindrift::rnic::verbs
