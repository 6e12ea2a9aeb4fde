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

constexpr ibv_qp_type any_connected{};

constexpr int placed = IBV_QP_PKEY_INDEX | IBV_QP_PORT;
constexpr int connecting = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
constexpr int responding = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
constexpr int retrying = IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
constexpr int sending = IBV_QP_SQ_PSN | IBV_QP_TIMEOUT;
constexpr int before_sending = IBV_QP_PKEY_INDEX | IBV_QP_ACCESS_FLAGS;
constexpr int while_sending = IBV_QP_CUR_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_MIN_RNR_TIMER;
constexpr int lacking = IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE | IBV_QP_CAP | IBV_QP_RATE_LIMIT;

/// As Linux has them. An XRC QP ignores what only its other end needs.
constexpr auto transitions = std::to_array<Transition>({
    {any_connected, IBV_QPS_RESET, IBV_QPS_INIT, placed | IBV_QP_ACCESS_FLAGS, 0},
    {any_connected, IBV_QPS_INIT, IBV_QPS_INIT, 0, placed | IBV_QP_ACCESS_FLAGS},
    {any_connected, IBV_QPS_RTS, IBV_QPS_RTS, 0, while_sending},
    {IBV_QPT_RC, IBV_QPS_INIT, IBV_QPS_RTR, connecting | responding, before_sending},
    {IBV_QPT_RC, IBV_QPS_RTR, IBV_QPS_RTS, sending | retrying, while_sending},
    {IBV_QPT_UC, IBV_QPS_INIT, IBV_QPS_RTR, connecting, before_sending},
    {IBV_QPT_UC, IBV_QPS_RTR, IBV_QPS_RTS, IBV_QP_SQ_PSN, IBV_QP_CUR_STATE | IBV_QP_ACCESS_FLAGS},
    {IBV_QPT_XRC_SEND, IBV_QPS_INIT, IBV_QPS_RTR, connecting, before_sending | responding},
    {IBV_QPT_XRC_SEND, IBV_QPS_RTR, IBV_QPS_RTS, sending | retrying, while_sending},
    {IBV_QPT_XRC_RECV, IBV_QPS_INIT, IBV_QPS_RTR, connecting | responding, before_sending},
    {IBV_QPT_XRC_RECV, IBV_QPS_RTR, IBV_QPS_RTS, sending, while_sending | retrying},
    {IBV_QPT_UD, IBV_QPS_RESET, IBV_QPS_INIT, placed | IBV_QP_QKEY, 0},
    {IBV_QPT_UD, IBV_QPS_INIT, IBV_QPS_INIT, 0, placed | IBV_QP_QKEY},
    {IBV_QPT_UD, IBV_QPS_INIT, IBV_QPS_RTR, 0, IBV_QP_PKEY_INDEX | IBV_QP_QKEY},
    {IBV_QPT_UD, IBV_QPS_RTR, IBV_QPS_RTS, IBV_QP_SQ_PSN, IBV_QP_CUR_STATE | IBV_QP_QKEY},
    {IBV_QPT_UD, IBV_QPS_RTS, IBV_QPS_RTS, 0, IBV_QP_CUR_STATE | IBV_QP_QKEY},
});

/// By the values of `QpState`.
constexpr std::array states{IBV_QPS_RESET, IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS, IBV_QPS_ERR};

std::string names_in(int mask) {
    constexpr std::array names{"STATE",
                               "CUR_STATE",
                               "EN_SQD_ASYNC_NOTIFY",
                               "ACCESS_FLAGS",
                               "PKEY_INDEX",
                               "PORT",
                               "QKEY",
                               "AV",
                               "PATH_MTU",
                               "TIMEOUT",
                               "RETRY_CNT",
                               "RNR_RETRY",
                               "RQ_PSN",
                               "MAX_QP_RD_ATOMIC",
                               "ALT_PATH",
                               "MIN_RNR_TIMER",
                               "SQ_PSN",
                               "MAX_DEST_RD_ATOMIC",
                               "PATH_MIG_STATE",
                               "CAP",
                               "DEST_QPN"};
    std::string text;
    for (auto bits = static_cast<unsigned>(mask); bits != 0; bits &= bits - 1) {
        const auto bit = static_cast<std::size_t>(std::countr_zero(bits));
        text += text.empty() ? "" : " | ";
        text += bit < names.size() ? std::string{"IBV_QP_"} + names[bit] : "bit " + std::to_string(bit);
    }
    return text;
}

// These give errno values.

int check_values(const ibv_qp& qp, const ibv_qp_attr& given, int mask) {
    struct Range {
        int part;
        const char* field;
        unsigned value;
        unsigned least;
        unsigned most;
    };
    for (const Range& each : std::initializer_list<Range>{
             {IBV_QP_PORT, "port_num", given.port_num, only_port, only_port},
             {IBV_QP_PKEY_INDEX, "pkey_index", given.pkey_index, 0, 0},
             {IBV_QP_CUR_STATE, "cur_qp_state", given.cur_qp_state, qp.state, qp.state},
             {IBV_QP_PATH_MTU, "path_mtu", given.path_mtu, IBV_MTU_256, IBV_MTU_4096},
             {IBV_QP_DEST_QPN, "dest_qp_num", given.dest_qp_num, 0, 0xffffff},
             {IBV_QP_TIMEOUT, "timeout", given.timeout, 0, 31},
             {IBV_QP_MIN_RNR_TIMER, "min_rnr_timer", given.min_rnr_timer, 0, 31},
             {IBV_QP_RETRY_CNT, "retry_cnt", given.retry_cnt, 0, 7},
             {IBV_QP_RNR_RETRY, "rnr_retry", given.rnr_retry, 0, 7},
             {IBV_QP_MAX_QP_RD_ATOMIC, "max_rd_atomic", given.max_rd_atomic, 0, limits::reads},
             {IBV_QP_MAX_DEST_RD_ATOMIC, "max_dest_rd_atomic", given.max_dest_rd_atomic, 0, limits::reads}}) {
        if ((mask & each.part) != 0 && (each.value < each.least || each.value > each.most)) {
            return refuse(EINVAL, "ibv_modify_qp: %s is %u, and must be from %u to %u", each.field,
                          each.value, each.least, each.most);
        }
    }
    return 0;
}

int check(const ibv_qp& qp, const ibv_qp_attr& given, ibv_qp_state to, int mask) {
    if ((mask & lacking) != 0 || (to == IBV_QPS_SQD && qp.state == IBV_QPS_RTS)) {
        return refuse(EOPNOTSUPP, "ibv_modify_qp: the device lacks %s",
                      to == IBV_QPS_SQD ? "the SQD state" : names_in(mask & lacking).c_str());
    }
    const auto* found = std::ranges::find_if(transitions, [&](const Transition& each) {
        return (each.type == qp.qp_type || (each.type == any_connected && qp.qp_type != IBV_QPT_UD)) &&
               each.from == qp.state && each.to == to;
    });
    if (found == transitions.end() && to != IBV_QPS_RESET && to != IBV_QPS_ERR) {
        return refuse(EINVAL,
                      "ibv_modify_qp: QP %#08x cannot go from %s to %s; the order is RESET, INIT, RTR, RTS",
                      qp.qp_num, name_of(qp.state), name_of(to));
    }
    const Transition rule = found != transitions.end() ? *found : Transition{};
    if (const int missing = rule.required & ~mask) {
        return refuse(EINVAL, "ibv_modify_qp: from %s to %s, attr_mask needs %s", name_of(qp.state),
                      name_of(to), names_in(missing).c_str());
    }
    if (const int extra = mask & ~IBV_QP_STATE & ~rule.required & ~rule.optional) {
        return refuse(EINVAL, "ibv_modify_qp: from %s to %s, attr_mask must not have %s", name_of(qp.state),
                      name_of(to), names_in(extra).c_str());
    }
    return check_values(qp, given, mask);
}

/// Gives the error that the program is to see.
int explain(int error, const Context& context, const ModifyQp& command) {
    if (error == EMSGSIZE) {
        return refuse(EINVAL,
                      "ibv_modify_qp: path_mtu is %u bytes, and the port carries at most %u; use its "
                      "active_mtu, or raise rnic.path_mtu",
                      command.path_mtu, context.description.max_path_mtu);
    }
    if (error == EPERM) {
        return refuse(error, "ibv_modify_qp: qkey is %#x, and those with the top bit are for management",
                      command.queue_key);
    }
    if (error == EINVAL) {
        return refuse(error, "ibv_modify_qp: the QP has failed, and can only go to RESET or ERR");
    }
    return explain_route(error, command.path);
}

/// Copies the parts of `mask` into the command and into `kept`.
ModifyQp compose(const Qp& qp, const ibv_qp_attr& given, int mask, ibv_qp_attr& kept) {
    ModifyQp command{};
    // The RNIC wants all of RC's attributes, and gets 0 for those that another service lacks.
    const auto value = [&](int part, std::uint8_t field) -> std::uint8_t {
        return (mask & part) != 0 ? field : 0;
    };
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
    if (takes(IBV_QP_MIN_RNR_TIMER | connecting, ModifyQp::with_rnr_timer)) {
        command.rnr_timer_code = kept.min_rnr_timer = value(IBV_QP_MIN_RNR_TIMER, given.min_rnr_timer);
    }
    if (takes(connecting, ModifyQp::with_receiving)) {
        kept.ah_attr = given.ah_attr;
        command.path_mtu = 128U << (kept.path_mtu = given.path_mtu);
        command.remote_qpn = kept.dest_qp_num = given.dest_qp_num;
        command.receive_psn = given.rq_psn;
        command.responder_resources = kept.max_dest_rd_atomic =
            value(IBV_QP_MAX_DEST_RD_ATOMIC, given.max_dest_rd_atomic);
    }
    if (takes(IBV_QP_SQ_PSN, ModifyQp::with_send_psn)) {
        command.send_psn = given.sq_psn;
    }
    if (takes(qp.is_datagram() ? 0 : IBV_QP_SQ_PSN, ModifyQp::with_retries)) {
        command.ack_timeout_code = kept.timeout = value(IBV_QP_TIMEOUT, given.timeout);
        command.retry_count = kept.retry_cnt = value(IBV_QP_RETRY_CNT, given.retry_cnt);
        command.rnr_retry_count = kept.rnr_retry = value(IBV_QP_RNR_RETRY, given.rnr_retry);
        command.initiator_depth = kept.max_rd_atomic = value(IBV_QP_MAX_QP_RD_ATOMIC, given.max_rd_atomic);
    }
    kept.port_num = only_port;
    return command;
}

}  // namespace

const char* name_of(ibv_qp_state state) {
    constexpr std::array names{"RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR"};
    return static_cast<std::size_t>(state) < names.size() ? names[state] : "an unknown state";
}

extern "C" {

int ibv_modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int attr_mask) {
    Context& context = Context::of(qp->context);
    Qp& own = Qp::of(qp);
    const ibv_qp_state to = (attr_mask & IBV_QP_STATE) != 0 ? attr->qp_state : qp->state;
    if (const int error = check(*qp, *attr, to, attr_mask)) {
        return fail_errno(error);
    }
    ibv_qp_attr kept = own.attributes;
    ModifyQp command = compose(own, *attr, attr_mask, kept);
    command.qp = qp->handle;
    command.state = static_cast<QpState>(std::ranges::find(states, to) - states.begin());
    int error = (attr_mask & IBV_QP_AV) != 0 ? read_path(context, attr->ah_attr, command.path) : 0;
    error = error != 0 ? error : explain(context.ask(command).error, context, command);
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
