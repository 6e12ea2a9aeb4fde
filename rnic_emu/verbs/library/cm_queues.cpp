// The QPs, SRQs and CQs that the CM makes for an id.
#include <rdma/rdma_verbs.h>

#include "common/wire/cm.hpp"
#include "rnic_emu/verbs/library/cm.hpp"

namespace spindrift::rnic::verbs {
namespace {

void destroy_own_cq(ibv_comp_channel*& channel, ibv_cq*& cq) {
    if (cq != nullptr) {
        ibv_destroy_cq(std::exchange(cq, nullptr));
    }
    if (channel != nullptr) {
        ibv_destroy_comp_channel(std::exchange(channel, nullptr));
    }
}

ibv_cq* own_cq(rdma_cm_id& id, ibv_comp_channel*& channel, ibv_cq*& cq, std::uint32_t capacity) {
    channel = channel != nullptr ? channel : ibv_create_comp_channel(id.verbs);
    if (cq == nullptr && channel != nullptr) {
        cq = ibv_create_cq(id.verbs, static_cast<int>(std::max(capacity, 1U)), &id, channel, 0);
    }
    return cq;
}

/// Gives their mask.
int fill_datagram_attributes(ibv_qp_attr& attributes) {
    attributes.qkey = wire::datagram_service_queue_key;
    if (attributes.qp_state == IBV_QPS_INIT) {
        return IBV_QP_STATE | IBV_QP_QKEY | IBV_QP_PKEY_INDEX | IBV_QP_PORT;
    }
    return attributes.qp_state == IBV_QPS_RTS ? IBV_QP_STATE | IBV_QP_SQ_PSN : IBV_QP_STATE;
}

}  // namespace

ibv_ah_attr CmId::address_attributes() const {
    const PathFields& path = connection.path;
    return {.grh = {gid_of(path.destination), path.flow_label,
                    gid_index_of(cm->context, path.source).value_or(0), path.hop_limit, path.traffic_class},
            .is_global = 1,
            .port_num = only_port};
}

int CmId::start_qp() {
    int error = 0;
    for (const ibv_qp_state next : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) {
        error = error != 0 ? error : move_qp(next);
    }
    return error;
}

int CmId::move_qp(ibv_qp_state to) {
    if (qp == nullptr) {
        return 0;
    }
    ibv_qp_attr attributes{.qp_state = to};
    int mask = IBV_QP_STATE;
    if (to != IBV_QPS_ERR && rdma_init_qp_attr(this, &attributes, &mask) != 0) {
        return errno;
    }
    return ibv_modify_qp(qp, &attributes, mask);
}

extern "C" {

int rdma_init_qp_attr(rdma_cm_id* id, ibv_qp_attr* qp_attr, int* qp_attr_mask) {
    const CmId& own = CmId::of(id);
    const ibv_qp_state state = qp_attr->qp_state;
    if (id->verbs == nullptr || state < IBV_QPS_INIT ||
        state > (own.knows_peer || own.is_datagram() ? IBV_QPS_RTS : IBV_QPS_INIT)) {
        return fail_negative(EINVAL);
    }
    *qp_attr = {.qp_state = state, .port_num = only_port};
    if (own.is_datagram()) {
        *qp_attr_mask = fill_datagram_attributes(*qp_attr);
    } else if (state == IBV_QPS_INIT) {
        const unsigned fetches =
            own.own.responder_resources > 0 ? IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC : 0;
        qp_attr->qp_access_flags = own.knows_peer ? IBV_ACCESS_REMOTE_WRITE | fetches : 0;
        *qp_attr_mask = IBV_QP_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX | IBV_QP_PORT;
    } else if (state == IBV_QPS_RTR) {
        qp_attr->ah_attr = own.address_attributes();
        qp_attr->path_mtu = mtu_code(own.connection.path_mtu);
        qp_attr->dest_qp_num = own.peer.qpn;
        qp_attr->rq_psn = own.own.psn;
        qp_attr->max_dest_rd_atomic = own.own.responder_resources;
        // Linux's 655 ms make a peer's few retries last. One that never gives up need not wait so long.
        qp_attr->min_rnr_timer = own.own.rnr_retry_count == endless_rnr_retries ? 12 : 0;
        *qp_attr_mask = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                        IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
    } else {
        qp_attr->sq_psn = own.peer.psn;
        qp_attr->timeout = own.ack_timeout_code.value_or(own.connection.ack_timeout_code);
        qp_attr->retry_cnt = own.connection.retry_count;
        qp_attr->rnr_retry = own.peer.rnr_retry_count;
        qp_attr->max_rd_atomic = own.own.initiator_depth;
        *qp_attr_mask = IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                        IBV_QP_MAX_QP_RD_ATOMIC;
    }
    return 0;
}

int rdma_create_qp_ex(rdma_cm_id* id, ibv_qp_init_attr_ex* qp_init_attr) {
    ibv_qp_init_attr_ex& init = *qp_init_attr;
    init.pd = (init.comp_mask & IBV_QP_INIT_ATTR_PD) != 0 && init.pd != nullptr ? init.pd : id->pd;
    init.comp_mask |= IBV_QP_INIT_ATTR_PD;
    if (id->qp != nullptr || init.pd == nullptr || init.pd->context != id->verbs ||
        init.qp_type != id->qp_type) {
        return fail_negative(EINVAL);
    }
    if (init.send_cq == nullptr) {
        init.send_cq = own_cq(*id, id->send_cq_channel, id->send_cq, init.cap.max_send_wr);
    }
    if (init.recv_cq == nullptr) {
        init.recv_cq = own_cq(*id, id->recv_cq_channel, id->recv_cq, init.cap.max_recv_wr);
    }
    init.srq = init.srq != nullptr ? init.srq : id->srq;
    id->qp = ibv_create_qp_ex(id->verbs, &init);
    CmId& own = CmId::of(id);
    // A datagram QP needs no peer.
    const auto prepare = [&] { return own.is_datagram() ? own.start_qp() : own.move_qp(IBV_QPS_INIT); };
    if (const int error = id->qp != nullptr ? prepare() : errno) {
        rdma_destroy_qp(id);
        return fail_negative(error);
    }
    id->pd = init.pd;
    return 0;
}

int rdma_create_qp(rdma_cm_id* id, ibv_pd* pd, ibv_qp_init_attr* qp_init_attr) {
    ibv_qp_init_attr& given = *qp_init_attr;
    ibv_qp_init_attr_ex init{given.qp_context, given.send_cq,    given.recv_cq,       given.srq, given.cap,
                             given.qp_type,    given.sq_sig_all, IBV_QP_INIT_ATTR_PD, pd};
    const int result = rdma_create_qp_ex(id, &init);
    if (result == 0) {
        given = {init.qp_context, init.send_cq, init.recv_cq,   init.srq,
                 init.cap,        init.qp_type, init.sq_sig_all};
    }
    return result;
}

void rdma_destroy_qp(rdma_cm_id* id) {
    if (id->qp != nullptr) {
        for (const wire::IpAddress& group : std::set{Qp::of(id->qp).groups}) {
            const ibv_gid gid = gid_of(group);
            ibv_detach_mcast(id->qp, &gid, 0);
        }
        ibv_destroy_qp(std::exchange(id->qp, nullptr));
    }
    // An rsocket has one for both.
    id->send_cq = id->send_cq != id->recv_cq ? id->send_cq : nullptr;
    id->send_cq_channel = id->send_cq_channel != id->recv_cq_channel ? id->send_cq_channel : nullptr;
    destroy_own_cq(id->send_cq_channel, id->send_cq);
    destroy_own_cq(id->recv_cq_channel, id->recv_cq);
}

int rdma_create_srq(rdma_cm_id* id, ibv_pd* pd, ibv_srq_init_attr* attr) {
    ibv_pd* const domain = pd != nullptr ? pd : id->pd;
    if (id->srq != nullptr || domain == nullptr || domain->context != id->verbs) {
        return fail_negative(EINVAL);
    }
    id->srq = ibv_create_srq(domain, attr);
    id->pd = id->srq != nullptr ? domain : id->pd;
    return id->srq != nullptr ? 0 : -1;
}

int rdma_create_srq_ex(rdma_cm_id* id, ibv_srq_init_attr_ex* attr) {
    const auto has = [&](std::uint32_t part) { return (attr->comp_mask & part) != 0; };
    if (has(~(IBV_SRQ_INIT_ATTR_PD | IBV_SRQ_INIT_ATTR_TYPE)) ||
        (has(IBV_SRQ_INIT_ATTR_TYPE) && attr->srq_type != IBV_SRQT_BASIC)) {
        return fail_negative(EOPNOTSUPP);
    }
    ibv_srq_init_attr init{attr->srq_context, attr->attr};
    const int result = rdma_create_srq(id, has(IBV_SRQ_INIT_ATTR_PD) ? attr->pd : nullptr, &init);
    attr->attr = init.attr;
    return result;
}

void rdma_destroy_srq(rdma_cm_id* id) {
    ibv_destroy_srq(std::exchange(id->srq, nullptr));
}

}  // extern "C"
}  // namespace spindrift::rnic::verbs
