// The life of a QP.
#include "rnic_emu/verbs/library/objects.hpp"

namespace spindrift::rnic::verbs {
namespace {

constexpr std::uint64_t datagram_operations = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM;
constexpr std::uint64_t unreliable_operations = datagram_operations | IBV_QP_EX_WITH_RDMA_WRITE |
                                                IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM | IBV_QP_EX_WITH_BIND_MW |
                                                IBV_QP_EX_WITH_LOCAL_INV;
constexpr std::uint64_t reliable_operations =
    unreliable_operations | IBV_QP_EX_WITH_RDMA_READ | IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP |
    IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD | IBV_QP_EX_WITH_SEND_WITH_INV;

struct Type {
    ibv_qp_type type;
    Service service;
    std::uint64_t operations;
    bool has_receives;
};

constexpr auto types = std::to_array<Type>({
    {IBV_QPT_RC, Service::reliable_connection, reliable_operations, true},
    {IBV_QPT_UC, Service::unreliable_connection, unreliable_operations, true},
    {IBV_QPT_UD, Service::unreliable_datagram, datagram_operations, true},
    {IBV_QPT_XRC_SEND, Service::extended_connection, reliable_operations, false},
    {IBV_QPT_XRC_RECV, Service::extended_connection, 0, false},
});

/// Clears what its type ignores.
ibv_qp_init_attr_ex what_counts(ibv_qp_init_attr_ex init, const Type& type) {
    if (!type.has_receives) {
        init.recv_cq = nullptr;
        init.srq = nullptr;
    }
    if (type.operations == 0) {
        init.send_cq = nullptr;
        init.pd = nullptr;
        init.cap = {};
    }
    ibv_qp_cap& cap = init.cap;
    const bool has_own_receives = type.has_receives && init.srq == nullptr;
    // A slot has room for this much in any case.
    cap.max_inline_data = std::max(cap.max_inline_data, 64U);
    cap.max_send_sge = std::max(cap.max_send_sge, 1U);
    cap.max_recv_sge = has_own_receives ? std::max(cap.max_recv_sge, 1U) : 0;
    cap.max_recv_wr = has_own_receives ? cap.max_recv_wr : 0;
    return init;
}

/// An errno value.
int check(const ibv_context* device, const ibv_qp_init_attr_ex& init, const Type& type) {
    constexpr std::uint32_t known = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_XRCD |
                                    IBV_QP_INIT_ATTR_SEND_OPS_FLAGS | IBV_QP_INIT_ATTR_CREATE_FLAGS;
    const auto has = [&](std::uint32_t part) { return (init.comp_mask & part) != 0; };
    if (has(~known) || (has(IBV_QP_INIT_ATTR_CREATE_FLAGS) && init.create_flags != 0)) {
        return refuse(EOPNOTSUPP,
                      "ibv_create_qp_ex: comp_mask is %#x, and the device has no create_flags, TSO or RSS",
                      init.comp_mask);
    }
    if (has(IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) && (init.send_ops_flags & ~type.operations) != 0) {
        return refuse(EOPNOTSUPP, "ibv_create_qp_ex: send_ops_flags has %#lx, which such a QP lacks",
                      init.send_ops_flags & ~type.operations);
    }
    const auto is_ours = [&](const auto* object) { return object != nullptr && object->context == device; };
    if (type.operations == 0 ? !has(IBV_QP_INIT_ATTR_XRCD) || !is_ours(init.xrcd)
                             : !has(IBV_QP_INIT_ATTR_PD) || !is_ours(init.pd) || !is_ours(init.send_cq) ||
                                   (type.has_receives && !is_ours(init.recv_cq))) {
        return refuse(EINVAL, "ibv_create_qp: it needs its domain and its CQs, all of this context");
    }
    const ibv_qp_cap& cap = init.cap;
    for (const auto& [field, value, most] :
         {std::tuple{"max_send_wr", cap.max_send_wr, limits::work_requests},
          {"max_recv_wr", cap.max_recv_wr, limits::work_requests},
          {"max_send_sge", cap.max_send_sge, limits::sges},
          {"max_recv_sge", cap.max_recv_sge, limits::sges},
          {"max_inline_data", cap.max_inline_data, caps::inline_bytes}}) {
        if (value > most) {
            return refuse(EINVAL, "ibv_create_qp: %s is %u, and the most is %u", field, value, most);
        }
    }
    return init.srq != nullptr && init.srq->pd != init.pd
               ? refuse(EOPNOTSUPP, "ibv_create_qp: its SRQ must be in its own protection domain")
               : 0;
}

ibv_qp* create_qp(ibv_context* device, ibv_qp_init_attr_ex* given) {
    const auto* type = std::ranges::find(types, given->qp_type, &Type::type);
    if (type == types.end()) {
        return fail_null(refuse(EOPNOTSUPP, "ibv_create_qp: qp_type is %d; the device has RC, UC, UD and XRC",
                                given->qp_type));
    }
    const ibv_qp_init_attr_ex init = what_counts(*given, *type);
    if (const int error = check(device, init, *type)) {
        return fail_null(error);
    }
    Context& context = Context::of(device);
    auto qp = std::make_unique<Qp>();
    const ibv_qp_cap& cap = qp->cap = init.cap;
    const auto handle_of = [](const auto* object) { return object != nullptr ? object->handle : no_handle; };
    const CreateQp command{qp->cookie = context.new_cookie(),
                           init.pd != nullptr ? init.pd->handle : static_cast<Xrcd*>(init.xrcd)->handle,
                           handle_of(init.send_cq),
                           handle_of(init.recv_cq),
                           handle_of(init.srq),
                           cap.max_send_wr,
                           cap.max_recv_wr,
                           cap.max_send_sge,
                           cap.max_recv_sge,
                           cap.max_inline_data,
                           type->service};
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
    qp->signals_all = init.sq_sig_all != 0;
    qp->is_extended = (init.comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) != 0;
    qp->qp_base = {device,   init.qp_context, init.pd,     init.send_cq,  init.recv_cq,
                   init.srq, created.handle,  created.qpn, IBV_QPS_RESET, init.qp_type};
    install_work_requests(*qp);
    context.qps.enter(qp->cookie, *qp);
    given->cap = cap;
    return &qp.release()->qp_base;
}

/// Destroying a QP takes a NIC so long that its last datagrams leave first, and programs such as mckey rely
/// on that.
void let_sends_leave(const Qp& qp) {
    constexpr int most_naps = 100;
    const RingHeader& sends = qp.sends.ring.header();
    const bool is_unreliable = qp.is_datagram() || qp.qp_base.qp_type == IBV_QPT_UC;
    for (int nap = 0; is_unreliable && sends.consumed != sends.produced && nap < most_naps; ++nap) {
        usleep(2);
    }
}

}  // namespace

void install_queue_pairs(Context& context) {
    context.create_qp_ex = create_qp;
}

void purge_completions(const ibv_qp& qp) {
    for (ibv_cq* cq : {qp.send_cq, qp.recv_cq}) {
        if (cq != nullptr) {
            Cq::of(cq).purge(qp.qp_num);
        }
    }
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
    if (!Qp::of(qp).groups.empty()) {
        return fail_errno(refuse(EBUSY, "ibv_destroy_qp: it is still attached to a multicast group"));
    }
    Context& context = Context::of(qp->context);
    let_sends_leave(Qp::of(qp));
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
