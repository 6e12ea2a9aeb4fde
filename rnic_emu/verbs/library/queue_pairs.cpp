// The life of a QP.
#include "rnic_emu/verbs/library/objects.hpp"

namespace spindrift::rnic::verbs {
namespace {

constexpr std::uint64_t datagram_operations = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM;
constexpr std::uint64_t connected_operations =
    datagram_operations | IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM |
    IBV_QP_EX_WITH_RDMA_READ | IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD;

/// An errno value.
int check(const ibv_context* device, const ibv_qp_init_attr_ex& init) {
    constexpr std::uint32_t known =
        IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS | IBV_QP_INIT_ATTR_CREATE_FLAGS;
    const auto has = [&](std::uint32_t part) { return (init.comp_mask & part) != 0; };
    const std::uint64_t operations = init.qp_type == IBV_QPT_UD ? datagram_operations : connected_operations;
    if ((init.qp_type != IBV_QPT_RC && init.qp_type != IBV_QPT_UD) || has(~known) ||
        (has(IBV_QP_INIT_ATTR_CREATE_FLAGS) && init.create_flags != 0) ||
        (has(IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) && (init.send_ops_flags & ~operations) != 0)) {
        return EOPNOTSUPP;
    }
    const auto is_ours = [&](const auto* object) { return object != nullptr && object->context == device; };
    if (!has(IBV_QP_INIT_ATTR_PD) || !is_ours(init.pd) || !is_ours(init.send_cq) || !is_ours(init.recv_cq)) {
        return EINVAL;
    }
    return init.srq != nullptr && init.srq->pd != init.pd ? EOPNOTSUPP : 0;
}

ibv_qp* create_qp(ibv_context* device, ibv_qp_init_attr_ex* init) {
    if (const int error = check(device, *init)) {
        return fail_null(error);
    }
    Context& context = Context::of(device);
    auto qp = std::make_unique<Qp>();
    ibv_qp_cap& cap = qp->cap = init->cap;
    // A slot has room for this much in any case.
    cap.max_inline_data = std::max(cap.max_inline_data, 64U);
    cap.max_send_sge = std::max(cap.max_send_sge, 1U);
    cap.max_recv_sge = init->srq != nullptr ? 0 : std::max(cap.max_recv_sge, 1U);
    cap.max_recv_wr = init->srq != nullptr ? 0 : cap.max_recv_wr;
    const CreateQp command{qp->cookie = context.new_cookie(),
                           init->pd->handle,
                           init->send_cq->handle,
                           init->recv_cq->handle,
                           init->srq != nullptr ? init->srq->handle : no_handle,
                           cap.max_send_wr,
                           cap.max_recv_wr,
                           cap.max_send_sge,
                           cap.max_recv_sge,
                           cap.max_inline_data,
                           init->qp_type == IBV_QPT_UD};
    os::Descriptor memory;
    const auto [error, created] = context.ask(command, {&memory, 1});
    if (error != 0) {
        return fail_null(error);
    }
    qp->memory = {memory, command.send_shape().bytes() + command.receive_shape().bytes()};
    if (!qp->memory) {
        context.destroy(Kind::qp, created.handle);
        return fail_null(ENOMEM);
    }
    qp->sends.ring = {qp->memory.data(), command.send_shape()};
    qp->sends.sges = cap.max_send_sge;
    qp->receives.ring = {qp->memory.data() + command.send_shape().bytes(), command.receive_shape()};
    qp->receives.sges = cap.max_recv_sge;
    qp->sends.freed = &context.freed(work_ring_of(created.handle, false));
    qp->receives.freed = &context.freed(work_ring_of(created.handle, true));
    qp->sends.empty();
    qp->receives.empty();
    qp->signals_all = init->sq_sig_all != 0;
    qp->is_extended = (init->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) != 0;
    qp->qp_base = {device,    init->qp_context, init->pd,    init->send_cq, init->recv_cq,
                   init->srq, created.handle,   created.qpn, IBV_QPS_RESET, init->qp_type};
    install_work_requests(*qp);
    context.qps.enter(qp->cookie, *qp);
    init->cap = cap;
    return &qp.release()->qp_base;
}

}  // namespace

void install_queue_pairs(Context& context) {
    context.create_qp_ex = create_qp;
}

void purge_completions(const ibv_qp& qp) {
    Cq::of(qp.send_cq).purge(qp.qp_num);
    Cq::of(qp.recv_cq).purge(qp.qp_num);
}

extern "C" {

ibv_qp* ibv_create_qp(ibv_pd* pd, ibv_qp_init_attr* qp_init_attr) {
    const ibv_qp_init_attr& given = *qp_init_attr;
    ibv_qp_init_attr_ex init{given.qp_context, given.send_cq,    given.recv_cq,       given.srq, given.cap,
                             given.qp_type,    given.sq_sig_all, IBV_QP_INIT_ATTR_PD, pd};
    ibv_qp* qp = create_qp(pd->context, &init);
    qp_init_attr->cap = init.cap;
    return qp;
}

ibv_qp_ex* ibv_qp_to_qp_ex(ibv_qp* qp) {
    return Qp::of(qp).is_extended ? &Qp::of(qp) : nullptr;
}

/// Only a message's last byte is sure to land after the others.
int ibv_query_qp_data_in_order(ibv_qp* /*qp*/, ibv_wr_opcode /*op*/, std::uint32_t /*flags*/) {
    return 0;
}

int ibv_destroy_qp(ibv_qp* qp) {
    Context& context = Context::of(qp->context);
    // Once its handle is another QP's, a completion of its own would free that one's slots.
    context.ask(ModifyQp{.qp = qp->handle, .state = QpState::reset});
    purge_completions(*qp);
    const int error = context.destroy(Kind::qp, qp->handle);
    if (Qp& own = Qp::of(qp); error == 0) {
        context.qps.leave(own.cookie, own);
        delete &own;
    }
    return fail_errno(error);
}

}  // extern "C"
}  // namespace spindrift::rnic::verbs
