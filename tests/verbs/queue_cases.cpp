// What goes wrong with a program's own queues and memory, and how it hears of that.
#include <algorithm>
#include <array>
#include <atomic>
#include <thread>
#include <utility>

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

ibv_qp_state state_of(ibv_qp* qp) {
    ibv_qp_attr attributes{};
    ibv_qp_init_attr init{};
    REQUIRE(ibv_query_qp(qp, &attributes, IBV_QP_STATE, &init) == 0);
    return attributes.qp_state;
}

void cq_overrun(const Numbers& /*numbers*/) {
    const Rig rig;
    const Buffer buffer = rig.buffer(length);
    ibv_cq* small = rig.new_cq(4);
    const Loop loop = rig.loop(small);
    // All at once, so that those which fit share a burst with those which do not.
    constexpr int messages = 7;
    ibv_sge sge = buffer.sge(8);
    std::array<ibv_send_wr, messages> sends{};
    for (ibv_send_wr& send : sends) {
        post_receive(loop.responder, sge);
        send = {0, &send != &sends.back() ? &send + 1 : nullptr, &sge, 1, IBV_WR_SEND, IBV_SEND_SIGNALED};
    }
    ibv_send_wr* refused = nullptr;
    REQUIRE(ibv_post_send(loop.requester, sends.data(), &refused) == 0);
    for (int sent = 0; sent < messages; ++sent) {
        REQUIRE((next_status(loop.requester) == IBV_WC_SUCCESS) == (sent < small->cqe));
    }
    REQUIRE(rig.take_event(IBV_EVENT_CQ_ERR).element.cq == small);
    REQUIRE(rig.take_event(IBV_EVENT_QP_FATAL).element.qp == loop.responder);
    REQUIRE(state_of(loop.responder) == IBV_QPS_ERR);
    std::array<ibv_wc, 8> room{};
    REQUIRE(ibv_poll_cq(small, room.size(), room.data()) == 4);
    REQUIRE(ibv_poll_cq(small, room.size(), room.data()) == -EOVERFLOW);
}

void slots_are_freed_by_polling(const Numbers& /*numbers*/) {
    const Rig rig;
    const Buffer buffer = rig.buffer(length);
    const Loop loop = rig.loop();
    ibv_sge sge = buffer.sge(8);
    const auto write = [&](unsigned flags) {
        ibv_send_wr request{0, nullptr, &sge, 1, IBV_WR_RDMA_WRITE, flags};
        request.wr.rdma = {buffer.address() + 8, buffer.mr->rkey};
        ibv_send_wr* refused = nullptr;
        return ibv_post_send(loop.requester, &request, &refused);
    };
    const auto wait_until_done = [] { std::this_thread::sleep_for(std::chrono::milliseconds{100}); };
    constexpr std::uint32_t signalled = 5;
    for (std::uint32_t posted = 1; posted <= queue_depth; ++posted) {
        REQUIRE(write(posted == signalled ? IBV_SEND_SIGNALED : 0) == 0);
    }
    wait_until_done();
    REQUIRE(write(0) == ENOMEM && next_status(loop.requester) == IBV_WC_SUCCESS);
    for (std::uint32_t posted = 0; posted < signalled; ++posted) {
        REQUIRE(write(0) == 0);
    }
    wait_until_done();
    REQUIRE(write(IBV_SEND_SIGNALED) == ENOMEM);

    const Loop other = rig.loop();
    for (std::uint32_t posted = 0; posted < queue_depth; ++posted) {
        post_receive(other.responder, sge);
    }
    send_one(other, buffer);
    ibv_recv_wr receive{.sg_list = &sge, .num_sge = 1};
    ibv_recv_wr* refused = nullptr;
    REQUIRE(ibv_post_recv(other.responder, &receive, &refused) == ENOMEM);
    REQUIRE(next_status(other.responder) == IBV_WC_SUCCESS);
    post_receive(other.responder, sge);

    ibv_qp_attr attributes{.qp_state = IBV_QPS_RESET, .port_num = 1};
    REQUIRE(ibv_modify_qp(other.responder, &attributes, IBV_QP_STATE) == 0);
    attributes.qp_state = IBV_QPS_INIT;
    REQUIRE(ibv_modify_qp(other.responder, &attributes,
                          IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS) == 0);
    for (std::uint32_t posted = 0; posted < queue_depth; ++posted) {
        post_receive(other.responder, sge);
    }
}

/// Every value that is stored has eight equal bytes. The RNIC needs another CPU than the poller's to tear
/// one.
void words_land_whole(const Numbers& /*numbers*/) {
    constexpr std::uint64_t ones = 0x0101010101010101;
    const Rig rig;
    const Buffer source = rig.buffer(length);
    const Buffer target = rig.buffer(length);
    const Loop loop = rig.loop();
    const std::atomic_ref word{*reinterpret_cast<std::uint64_t*>(&target.bytes[8])};
    ibv_sge sge = source.sge(8);
    std::uint64_t value = 0;
    for (int round = 0; round < 1500; ++round) {
        const std::uint64_t old = std::exchange(value, (round % 255 + 1) * ones);
        std::ranges::fill(source.bytes.first(16), static_cast<std::uint8_t>(value));
        ibv_send_wr request{0, nullptr, &sge, 1, IBV_WR_RDMA_WRITE, IBV_SEND_SIGNALED};
        // The word alone, the word as the end of a longer WRITE, and an atomic.
        sge.length = round % 3 == 1 ? 16 : 8;
        request.wr.rdma = {target.address() + 16 - sge.length, target.mr->rkey};
        if (round % 3 == 2) {
            request.opcode = IBV_WR_ATOMIC_CMP_AND_SWP;
            request.wr.atomic = {target.address() + 8, old, value, target.mr->rkey};
        }
        ibv_send_wr* refused = nullptr;
        REQUIRE(ibv_post_send(loop.requester, &request, &refused) == 0);
        std::uint64_t seen = old;
        for (unsigned polls = 1; seen == old; ++polls) {
            if (polls % 100'000 == 0) {
                std::this_thread::yield();
            }
            seen = word.load();
        }
        REQUIRE(seen == value && next_status(loop.requester) == IBV_WC_SUCCESS);
    }
}

void oversized_datagrams(const Numbers& /*numbers*/) {
    const Rig rig;
    const Buffer buffer = rig.buffer(length);
    ibv_qp* sender = rig.datagram_qp();
    ibv_qp* receiver = rig.datagram_qp();
    ibv_ah_attr way = rig.way_to_itself();
    ibv_ah* ah = REQUIRE(ibv_create_ah(rig.pd, &way));
    post_receive(receiver, buffer.sge(sizeof(ibv_grh) + 100));
    // Above any path MTU, above the receive, and one that fits.
    for (const std::uint32_t bytes : {4097, 101, 100}) {
        ibv_sge sge = buffer.sge(bytes);
        ibv_send_wr request{0, nullptr, &sge, 1, IBV_WR_SEND, IBV_SEND_SIGNALED};
        request.wr.ud = {ah, receiver->qp_num, queue_key};
        ibv_send_wr* refused = nullptr;
        REQUIRE(ibv_post_send(sender, &request, &refused) == 0 && next_status(sender) == IBV_WC_SUCCESS);
    }
    REQUIRE(next_status(receiver) == IBV_WC_SUCCESS);
    REQUIRE(state_of(sender) == IBV_QPS_RTS && state_of(receiver) == IBV_QPS_RTS);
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

/// A garbage collector may come to a device before it comes to the device's objects.
void destroy_after_close(const Numbers& /*numbers*/) {
    const Rig rig;
    ibv_qp* qp = rig.new_qp();
    ibv_cq* cq = qp->send_cq;
    REQUIRE(ibv_close_device(rig.context) == 0);
    const Rig next;
    const Loop loop = next.loop();
    REQUIRE(ibv_destroy_qp(qp) == 0 && ibv_dealloc_pd(rig.pd) == 0 && ibv_destroy_cq(cq) == 0);

    const Buffer buffer = next.buffer(length);
    post(loop.requester, IBV_WR_RDMA_WRITE, buffer.sge(1), buffer.address() + 1, buffer.mr->rkey);
    REQUIRE(next_status(loop.requester) == IBV_WC_SUCCESS);
}

void shrink_under_requests(const Numbers& /*numbers*/) {
    constexpr int requests = 6;
    const Rig rig;
    const Buffer buffer = rig.buffer(length);
    const Loop loop = rig.loop();
    REQUIRE(ibv_resize_cq(loop.requester->send_cq, 1) == 0 && loop.requester->send_cq->cqe >= requests);
    for (int posted = 0; posted < requests; ++posted) {
        post(loop.requester, IBV_WR_RDMA_WRITE, buffer.sge(1), buffer.address() + 1, buffer.mr->rkey);
    }
    for (int polled = 0; polled < requests; ++polled) {
        REQUIRE(next_status(loop.requester) == IBV_WC_SUCCESS);
    }
}

}  // namespace

Cases queue_cases() {
    return {{"unmapped-memory", unmapped_memory},
            {"cq-overrun", cq_overrun},
            {"destroy-after-close", destroy_after_close},
            {"shrink-under-requests", shrink_under_requests},
            {"srq-events", srq_events},
            {"srq-after-half-a-send", srq_after_half_a_send},
            {"access-error", access_error},
            {"outlive-rnic", outlive_rnic},
            {"slots-are-freed-by-polling", slots_are_freed_by_polling},
            {"words-land-whole", words_land_whole},
            {"oversized-datagrams", oversized_datagrams}};
}

}  // namespace spindrift::test
