// A QP's transitions, and the attributes that each requires and allows.
#include "rnic_emu/verbs/library/objects.hpp"

namespace spindrift::rnic::verbs {
namespace {

struct Transition {
    ibv_qp_type type;
    ibv_qp_state from;
    ibv_qp_state to;
    int required;
    int optional;
};

constexpr int placed = IBV_QP_PKEY_INDEX | IBV_QP_PORT;
constexpr int receiving =
    IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC;
constexpr int retries = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
constexpr int while_sending = IBV_QP_CUR_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_MIN_RNR_TIMER;
constexpr int lacking = IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE | IBV_QP_CAP | IBV_QP_RATE_LIMIT;

constexpr std::array<Transition, 10> transitions{{
    {IBV_QPT_RC, IBV_QPS_RESET, IBV_QPS_INIT, placed | IBV_QP_ACCESS_FLAGS, 0},
    {IBV_QPT_RC, IBV_QPS_INIT, IBV_QPS_INIT, 0, placed | IBV_QP_ACCESS_FLAGS},
    {IBV_QPT_RC, IBV_QPS_INIT, IBV_QPS_RTR, receiving | IBV_QP_MIN_RNR_TIMER,
     IBV_QP_PKEY_INDEX | IBV_QP_ACCESS_FLAGS},
    {IBV_QPT_RC, IBV_QPS_RTR, IBV_QPS_RTS, retries | IBV_QP_SQ_PSN, while_sending},
    {IBV_QPT_RC, IBV_QPS_RTS, IBV_QPS_RTS, 0, while_sending},
    {IBV_QPT_UD, IBV_QPS_RESET, IBV_QPS_INIT, placed | IBV_QP_QKEY, 0},
    {IBV_QPT_UD, IBV_QPS_INIT, IBV_QPS_INIT, 0, placed | IBV_QP_QKEY},
    {IBV_QPT_UD, IBV_QPS_INIT, IBV_QPS_RTR, 0, IBV_QP_PKEY_INDEX | IBV_QP_QKEY},
    {IBV_QPT_UD, IBV_QPS_RTR, IBV_QPS_RTS, IBV_QP_SQ_PSN, IBV_QP_CUR_STATE | IBV_QP_QKEY},
    {IBV_QPT_UD, IBV_QPS_RTS, IBV_QPS_RTS, 0, IBV_QP_CUR_STATE | IBV_QP_QKEY},
}};

/// By the values of `QpState`.
constexpr std::array states{IBV_QPS_RESET, IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS, IBV_QPS_ERR};

/// An errno value.
int check(const ibv_qp& qp, const ibv_qp_attr& given, ibv_qp_state to, int mask) {
    const auto has = [&](int part) { return (mask & part) != 0; };
    if (has(lacking) || (to == IBV_QPS_SQD && qp.state == IBV_QPS_RTS)) {
        return EOPNOTSUPP;
    }
    if ((has(IBV_QP_PORT) && given.port_num != only_port) ||
        (has(IBV_QP_PKEY_INDEX) && given.pkey_index != 0) ||
        (has(IBV_QP_CUR_STATE) && given.cur_qp_state != qp.state) ||
        (has(IBV_QP_PATH_MTU) && (given.path_mtu < IBV_MTU_256 || given.path_mtu > IBV_MTU_4096)) ||
        (has(IBV_QP_TIMEOUT) && given.timeout > 31)) {
        return EINVAL;
    }
    const int parts = mask & ~IBV_QP_STATE;
    const auto fits = [&](const Transition& each) {
        return each.type == qp.qp_type && each.from == qp.state && each.to == to &&
               (parts & ~each.optional) == each.required;
    };
    const bool ends = (to == IBV_QPS_RESET || to == IBV_QPS_ERR) && parts == 0;
    return ends || std::ranges::any_of(transitions, fits) ? 0 : EINVAL;
}

/// Copies the parts of `mask` into the command and into `kept`.
ModifyQp compose(const ibv_qp_attr& given, int mask, ibv_qp_attr& kept) {
    ModifyQp command{};
    const auto takes = [&](int part, ModifyQp::Part bit) {
        command.given |= (mask & part) != 0 ? bit : 0;
        return (mask & part) != 0;
    };
    if (takes(IBV_QP_ACCESS_FLAGS, ModifyQp::with_access)) {
        kept.qp_access_flags = given.qp_access_flags;
        command.access = static_cast<Access>(given.qp_access_flags & static_cast<unsigned>(Access::all));
    }
    if (takes(IBV_QP_QKEY, ModifyQp::with_queue_key)) {
        command.queue_key = kept.qkey = given.qkey;
    }
    if (takes(IBV_QP_MIN_RNR_TIMER, ModifyQp::with_rnr_timer)) {
        command.rnr_timer_code = kept.min_rnr_timer = given.min_rnr_timer;
    }
    if (takes(receiving, ModifyQp::with_receiving)) {
        kept.ah_attr = given.ah_attr;
        command.path_mtu = 128U << (kept.path_mtu = given.path_mtu);
        command.remote_qpn = kept.dest_qp_num = given.dest_qp_num;
        command.receive_psn = given.rq_psn;
        command.responder_resources = kept.max_dest_rd_atomic = given.max_dest_rd_atomic;
    }
    if (takes(IBV_QP_SQ_PSN, ModifyQp::with_send_psn)) {
        command.send_psn = given.sq_psn;
    }
    if (takes(retries, ModifyQp::with_retries)) {
        command.ack_timeout_code = kept.timeout = given.timeout;
        command.retry_count = kept.retry_cnt = given.retry_cnt;
        command.rnr_retry_count = kept.rnr_retry = given.rnr_retry;
        command.initiator_depth = kept.max_rd_atomic = given.max_rd_atomic;
    }
    kept.port_num = only_port;
    return command;
}

}  // namespace

extern "C" {

int ibv_modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int attr_mask) {
    Context& context = Context::of(qp->context);
    Qp& own = Qp::of(qp);
    const ibv_qp_state to = (attr_mask & IBV_QP_STATE) != 0 ? attr->qp_state : qp->state;
    if (const int error = check(*qp, *attr, to, attr_mask)) {
        return fail_errno(error);
    }
    ibv_qp_attr kept = own.attributes;
    ModifyQp command = compose(*attr, attr_mask, kept);
    command.qp = qp->handle;
    command.state = static_cast<QpState>(std::ranges::find(states, to) - states.begin());
    int error = (attr_mask & IBV_QP_AV) != 0 ? read_path(context, attr->ah_attr, command.path) : 0;
    error = error != 0 ? error : context.ask(command).error;
    if (error != 0) {
        return fail_errno(error);
    }
    own.attributes = kept;
    qp->state = to;
    if (to == IBV_QPS_RESET) {
        purge_completions(*qp);
        own.attributes = {};
        own.sends.empty();
        own.receives.empty();
    }
    return 0;
}

int ibv_query_qp(ibv_qp* qp, ibv_qp_attr* attr, int /*attr_mask*/, ibv_qp_init_attr* init_attr) {
    const auto [error, status] = Context::of(qp->context).ask(QueryQp{qp->handle});
    if (error != 0) {
        return fail_errno(error);
    }
    const Qp& own = Qp::of(qp);
    *attr = own.attributes;
    attr->qp_state = attr->cur_qp_state = qp->state = states[static_cast<std::size_t>(status.state)];
    attr->rq_psn = status.receive_psn;
    attr->sq_psn = status.send_psn;
    attr->cap = own.cap;
    *init_attr = {qp->qp_context,         qp->send_cq, qp->recv_cq, qp->srq, own.cap, qp->qp_type,
                  own.signals_all ? 1 : 0};
    return 0;
}

}  // extern "C"
}  // namespace spindrift::rnic::verbs
