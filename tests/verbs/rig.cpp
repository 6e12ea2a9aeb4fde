#include "tests/verbs/rig.hpp"

#include <algorithm>

#include <sys/mman.h>

namespace spindrift::test {
namespace {

constexpr unsigned all_rights =
    IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;

ibv_context* open_device() {
    return REQUIRE(ibv_open_device(REQUIRE(ibv_get_device_list(nullptr)[0])));
}

ibv_qp* create_qp(ibv_pd* pd, ibv_qp_type type, ibv_cq* cq, ibv_srq* srq = nullptr) {
    ibv_qp_init_attr init{
        .send_cq = cq, .recv_cq = cq, .srq = srq, .cap = {queue_depth, queue_depth, 1, 1}, .qp_type = type};
    return REQUIRE(ibv_create_qp(pd, &init));
}

void move(ibv_qp* qp, ibv_qp_attr attributes, ibv_qp_state to, int mask) {
    attributes.qp_state = to;
    REQUIRE(ibv_modify_qp(qp, &attributes, IBV_QP_STATE | mask) == 0);
}

}  // namespace

bool is_all(const Buffer& buffer, std::uint8_t value) {
    return std::ranges::all_of(buffer.bytes, [&](std::uint8_t each) { return each == value; });
}

Rig::Rig() : context(open_device()), pd(REQUIRE(ibv_alloc_pd(context))) {}

Buffer Rig::buffer(std::size_t length, bool is_shared) const {
    void* pages = mmap(nullptr, length, PROT_READ | PROT_WRITE,
                       (is_shared ? MAP_SHARED : MAP_PRIVATE) | MAP_ANONYMOUS, -1, 0);
    return {{static_cast<std::uint8_t*>(pages), length}, REQUIRE(ibv_reg_mr(pd, pages, length, all_rights))};
}

ibv_cq* Rig::new_cq(int capacity, ibv_comp_channel* channel) const {
    return REQUIRE(ibv_create_cq(context, capacity, nullptr, channel, 0));
}

ibv_qp* Rig::new_qp() const {
    return create_qp(pd, IBV_QPT_RC, new_cq());
}

void Rig::connect(ibv_qp* qp, std::uint32_t peer) const {
    const ibv_qp_attr attributes{.path_mtu = IBV_MTU_1024,
                                 .dest_qp_num = peer,
                                 .qp_access_flags = all_rights,
                                 .ah_attr = way_to_itself(),
                                 .max_rd_atomic = 4,
                                 .max_dest_rd_atomic = 4,
                                 .min_rnr_timer = 12,
                                 .port_num = 1,
                                 .timeout = 18,
                                 .retry_cnt = 7,
                                 .rnr_retry = 7};
    move(qp, attributes, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
    move(qp, attributes, IBV_QPS_RTR,
         IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
             IBV_QP_MIN_RNR_TIMER);
    move(qp, attributes, IBV_QPS_RTS,
         IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC);
}

Loop Rig::loop(ibv_cq* responder_cq, ibv_srq* srq) const {
    const Loop made{new_qp(),
                    create_qp(pd, IBV_QPT_RC, responder_cq != nullptr ? responder_cq : new_cq(), srq)};
    connect(made.requester, made.responder->qp_num);
    connect(made.responder, made.requester->qp_num);
    return made;
}

ibv_qp* Rig::datagram_qp() const {
    ibv_qp* qp = create_qp(pd, IBV_QPT_UD, new_cq());
    move(qp, {.qkey = queue_key, .port_num = 1}, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
    move(qp, {}, IBV_QPS_RTR, 0);
    move(qp, {}, IBV_QPS_RTS, IBV_QP_SQ_PSN);
    return qp;
}

ibv_ah_attr Rig::way_to_itself() const {
    ibv_ah_attr way{.is_global = 1, .port_num = 1};
    REQUIRE(ibv_query_gid(context, 1, 0, &way.grh.dgid) == 0);
    return way;
}

ibv_async_event Rig::take_event(ibv_event_type type) const {
    ibv_async_event event{};
    REQUIRE(ibv_get_async_event(context, &event) == 0);
    std::printf("event: %s\n", ibv_event_type_str(event.event_type));
    REQUIRE(event.event_type == type);
    ibv_ack_async_event(&event);
    return event;
}

void post(ibv_qp* qp, ibv_wr_opcode opcode, ibv_sge local, std::uint64_t address, std::uint32_t rkey) {
    ibv_send_wr request{.sg_list = &local,
                        .num_sge = 1,
                        .opcode = opcode,
                        .send_flags = IBV_SEND_SIGNALED,
                        .wr = {.rdma = {address, rkey}}};
    ibv_send_wr* refused = nullptr;
    REQUIRE(ibv_post_send(qp, &request, &refused) == 0);
}

void post_receive(ibv_qp* qp, ibv_sge local) {
    ibv_recv_wr request{.sg_list = &local, .num_sge = 1};
    ibv_recv_wr* refused = nullptr;
    REQUIRE((qp->srq != nullptr ? ibv_post_srq_recv(qp->srq, &request, &refused)
                                : ibv_post_recv(qp, &request, &refused)) == 0);
}

ibv_wc_status next_status(const ibv_qp* qp) {
    ibv_wc completion{};
    int count = 0;
    while (count == 0) {
        count = ibv_poll_cq(qp->send_cq, 1, &completion);
    }
    REQUIRE(count == 1 && completion.qp_num == qp->qp_num);
    if (completion.status != IBV_WC_SUCCESS) {
        std::printf("completion: %s\n", ibv_wc_status_str(completion.status));
    }
    return completion.status;
}

rdma_cm_id* new_cm_id(rdma_port_space space) {
    rdma_cm_id* id = nullptr;
    REQUIRE(rdma_create_id(REQUIRE(rdma_create_event_channel()), &id, nullptr, space) == 0);
    return id;
}

rdma_cm_id* listen_on(std::uint16_t port, rdma_port_space space, int backlog) {
    rdma_cm_id* id = new_cm_id(space);
    sockaddr_in any{AF_INET, htobe16(port)};
    REQUIRE(rdma_bind_addr(id, reinterpret_cast<sockaddr*>(&any)) == 0 && rdma_listen(id, backlog) == 0);
    return id;
}

}  // namespace spindrift::test
