// What goes wrong with a program's own queues and memory, and how it hears of that.
#include <array>
#include <thread>

#include <sys/mman.h>

#include "tests/verbs/rig.hpp"

namespace spindrift::test {
namespace {

constexpr std::uint32_t length = 16384;

void unmapped_memory(const Numbers& /*numbers*/) {
    const Rig rig;
    const Buffer whole = rig.buffer(length);
    const Buffer holed = rig.buffer(length);
    // Made first, so that no ring is mapped into the hole.
    const std::array loops{rig.loop(), rig.loop(), rig.loop(), rig.loop(), rig.loop()};
    REQUIRE(munmap(&holed.bytes[length / 2], length / 2) == 0);

    post(loops[0].requester, IBV_WR_RDMA_WRITE, holed.sge(length), whole.address(), whole.mr->rkey);
    REQUIRE(next_status(loops[0].requester) == IBV_WC_LOC_PROT_ERR);
    post(loops[1].requester, IBV_WR_RDMA_READ, holed.sge(length), whole.address(), whole.mr->rkey);
    REQUIRE(next_status(loops[1].requester) == IBV_WC_LOC_PROT_ERR);
    post(loops[2].requester, IBV_WR_RDMA_WRITE, whole.sge(length), holed.address(), holed.mr->rkey);
    REQUIRE(next_status(loops[2].requester) == IBV_WC_REM_OP_ERR);
    post(loops[3].requester, IBV_WR_RDMA_READ, whole.sge(length), holed.address(), holed.mr->rkey);
    REQUIRE(next_status(loops[3].requester) == IBV_WC_REM_OP_ERR);
    post_receive(loops[4].responder, holed.sge(length));
    post(loops[4].requester, IBV_WR_SEND, whole.sge(length));
    REQUIRE(next_status(loops[4].responder) == IBV_WC_LOC_PROT_ERR);
    REQUIRE(next_status(loops[4].requester) == IBV_WC_REM_OP_ERR);

    REQUIRE(ibv_reg_mr(rig.pd, holed.bytes.data(), length, 0) == nullptr && errno == EFAULT);
}

void send_one(const Loop& loop, const Buffer& buffer) {
    post(loop.requester, IBV_WR_SEND, buffer.sge(8));
    REQUIRE(next_status(loop.requester) == IBV_WC_SUCCESS);
}

void cq_overrun(const Numbers& /*numbers*/) {
    const Rig rig;
    const Buffer buffer = rig.buffer(length);
    ibv_cq* small = rig.new_cq(4);
    const Loop loop = rig.loop(small);
    for (int sent = 0; sent <= small->cqe; ++sent) {
        post_receive(loop.responder, buffer.sge(8));
        send_one(loop, buffer);
    }
    REQUIRE(rig.take_event(IBV_EVENT_CQ_ERR).element.cq == small);
    std::array<ibv_wc, 8> room{};
    REQUIRE(ibv_poll_cq(small, room.size(), room.data()) == 4);
    REQUIRE(ibv_poll_cq(small, room.size(), room.data()) == -EOVERFLOW);
}

void srq_events(const Numbers& /*numbers*/) {
    const Rig rig;
    const Buffer buffer = rig.buffer(length);
    ibv_srq_init_attr init{.attr = {.max_wr = 4, .max_sge = 1}};
    ibv_srq* srq = REQUIRE(ibv_create_srq(rig.pd, &init));
    const Loop loop = rig.loop(nullptr, srq);
    for (int posted = 0; posted < 4; ++posted) {
        post_receive(loop.responder, buffer.sge(8));
    }
    ibv_srq_attr attributes{.srq_limit = 3};
    REQUIRE(ibv_modify_srq(srq, &attributes, IBV_SRQ_LIMIT) == 0);
    send_one(loop, buffer);
    REQUIRE(ibv_query_srq(srq, &attributes) == 0 && attributes.srq_limit == 3);
    send_one(loop, buffer);
    REQUIRE(rig.take_event(IBV_EVENT_SRQ_LIMIT_REACHED).element.srq == srq);
    REQUIRE(ibv_query_srq(srq, &attributes) == 0 && attributes.srq_limit == 0);

    ibv_qp_attr failed{.qp_state = IBV_QPS_ERR};
    REQUIRE(ibv_modify_qp(loop.responder, &failed, IBV_QP_STATE) == 0);
    REQUIRE(rig.take_event(IBV_EVENT_QP_LAST_WQE_REACHED).element.qp == loop.responder);
    REQUIRE(ibv_destroy_srq(srq) == EBUSY);
    REQUIRE(ibv_destroy_qp(loop.responder) == 0 && ibv_destroy_srq(srq) == 0);
}

void srq_after_half_a_send(const Numbers& /*numbers*/) {
    const Rig rig;
    const Buffer whole = rig.buffer(length);
    const Buffer holed = rig.buffer(length);
    ibv_srq_init_attr init{.attr = {.max_wr = 1, .max_sge = 1}};
    ibv_srq* srq = REQUIRE(ibv_create_srq(rig.pd, &init));
    const std::array loops{rig.loop(nullptr, srq), rig.loop(nullptr, srq)};
    REQUIRE(init.attr.max_wr == 1 && munmap(&holed.bytes[length / 2], length / 2) == 0);
    const auto draw = [&](const Loop& loop) {
        post_receive(loop.responder, whole.sge(length));
        ibv_srq_attr attributes{.srq_limit = 1};
        REQUIRE(ibv_modify_srq(srq, &attributes, IBV_SRQ_LIMIT) == 0);
        post(loop.requester, IBV_WR_SEND, holed.sge(length));
        rig.take_event(IBV_EVENT_SRQ_LIMIT_REACHED);
    };
    draw(loops[0]);
    ibv_qp_attr reset{.qp_state = IBV_QPS_RESET};
    REQUIRE(ibv_modify_qp(loops[0].responder, &reset, IBV_QP_STATE) == 0);
    draw(loops[1]);
    REQUIRE(ibv_destroy_qp(loops[1].responder) == 0);
    post_receive(loops[0].responder, whole.sge(length));
}

void access_error(const Numbers& /*numbers*/) {
    const Rig rig;
    const Buffer source = rig.buffer(length);
    const Buffer target = rig.buffer(length);
    const Loop loop = rig.loop();
    const std::uint32_t key = target.mr->rkey;
    const auto write = [&] {
        post(loop.requester, IBV_WR_RDMA_WRITE, source.sge(8), target.address(), key);
        return next_status(loop.requester);
    };
    const auto change_rights = [&](int rights) {
        return ibv_rereg_mr(target.mr, IBV_REREG_MR_CHANGE_ACCESS, nullptr, nullptr, 0, rights);
    };
    // A peer may not write where the owner may not, and the refusal changes nothing.
    REQUIRE(change_rights(IBV_ACCESS_REMOTE_WRITE) != 0 && write() == IBV_WC_SUCCESS);
    REQUIRE(change_rights(IBV_ACCESS_LOCAL_WRITE) == 0 && target.mr->rkey == key);
    source.bytes[0] = 1;
    REQUIRE(write() == IBV_WC_REM_ACCESS_ERR && target.bytes[0] == 0);
    REQUIRE(rig.take_event(IBV_EVENT_QP_ACCESS_ERR).element.qp == loop.responder);
    REQUIRE(write() == IBV_WC_WR_FLUSH_ERR);
}

/// Waits in every way that there is, for an RNIC that the test kills.
void outlive_rnic(const Numbers& /*numbers*/) {
    const Rig rig;
    ibv_comp_channel* channel = REQUIRE(ibv_create_comp_channel(rig.context));
    ibv_cq* cq = rig.new_cq(4, channel);
    rdma_cm_id* listener = listen_on(7000);
    REQUIRE(ibv_req_notify_cq(cq, 0) == 0);
    std::array waiters{std::thread{[&] {
                           int count = 0;
                           for (ibv_wc completion{}; count == 0;) {
                               count = ibv_poll_cq(cq, 1, &completion);
                           }
                           REQUIRE(count == -ENODEV);
                       }},
                       std::thread{[&] {
                           ibv_cq* woken = nullptr;
                           void* context = nullptr;
                           REQUIRE(ibv_get_cq_event(channel, &woken, &context) == -1 && errno == ENODEV);
                       }},
                       std::thread{[&] {
                           ibv_async_event event = rig.take_event(IBV_EVENT_DEVICE_FATAL);
                           REQUIRE(ibv_get_async_event(rig.context, &event) == -1 && errno == ENODEV);
                       }},
                       std::thread{[&] {
                           rdma_cm_event* event = nullptr;
                           REQUIRE(rdma_get_cm_event(listener->channel, &event) == -1 && errno == ENODEV);
                       }}};
    std::puts("waiting");
    for (std::thread& waiter : waiters) {
        waiter.join();
    }
    REQUIRE(ibv_alloc_pd(rig.context) == nullptr && errno == ENODEV);
    REQUIRE(ibv_destroy_cq(cq) == 0 && ibv_destroy_comp_channel(channel) == 0 &&
            rdma_destroy_id(listener) == 0);
    REQUIRE(ibv_dealloc_pd(rig.pd) == 0 && ibv_close_device(rig.context) == 0);
}

}  // namespace

Cases queue_cases() {
    return {{"unmapped-memory", unmapped_memory}, {"cq-overrun", cq_overrun},
            {"srq-events", srq_events},           {"srq-after-half-a-send", srq_after_half_a_send},
            {"access-error", access_error},       {"outlive-rnic", outlive_rnic}};
}

}  // namespace spindrift::test
