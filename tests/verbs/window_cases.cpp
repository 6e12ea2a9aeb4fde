// Memory windows, and what a refused call says.
#include <algorithm>

#include "tests/verbs/rig.hpp"

namespace spindrift::test {
namespace {

constexpr std::uint32_t page = 4096;

struct Scene {
    /// Over the region's second page.
    ibv_wc_status bind(ibv_qp* qp, std::uint64_t length = page) {
        ibv_send_wr request{.opcode = IBV_WR_BIND_MW, .send_flags = IBV_SEND_SIGNALED};
        request.bind_mw = {window,
                           key = ibv_inc_rkey(key),
                           {region, target.address() + page, length, IBV_ACCESS_REMOTE_WRITE}};
        ibv_send_wr* refused = nullptr;
        REQUIRE(ibv_post_send(qp, &request, &refused) == 0);
        return next_status(qp);
    }

    ibv_wc_status write(ibv_qp* qp, std::uint64_t offset, std::uint32_t rkey) const {
        post(qp, IBV_WR_RDMA_WRITE, source.sge(page), target.address() + offset, rkey);
        return next_status(qp);
    }

    Rig rig;
    Buffer source = rig.buffer(page);
    Buffer target = rig.buffer(std::size_t{3} * page);
    ibv_mr* region = REQUIRE(ibv_reg_mr(rig.pd, target.bytes.data(), target.bytes.size(),
                                        IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND));
    ibv_mw* window = REQUIRE(ibv_alloc_mw(rig.pd, IBV_MW_TYPE_2));
    std::uint32_t key = window->rkey;
};

void window_grants_only_its_part(const Numbers& /*numbers*/) {
    Scene scene;
    std::ranges::fill(scene.source.bytes, 7);
    const Loop loop = scene.rig.loop();
    REQUIRE(scene.bind(loop.responder) == IBV_WC_SUCCESS);
    REQUIRE(ibv_dereg_mr(scene.region) == EBUSY);
    REQUIRE(scene.write(scene.rig.loop().requester, page, scene.key) == IBV_WC_REM_ACCESS_ERR);
    REQUIRE(is_all(scene.target, 0));
    REQUIRE(scene.write(loop.requester, page, scene.key) == IBV_WC_SUCCESS);
    REQUIRE(scene.write(loop.requester, page + 1, scene.key) == IBV_WC_REM_ACCESS_ERR);
    REQUIRE(std::ranges::count(scene.target.bytes, 7) == page && scene.target.bytes[page] == 7);
    REQUIRE(scene.bind(scene.rig.loop().responder) == IBV_WC_MW_BIND_ERR);
    REQUIRE(ibv_dealloc_mw(scene.window) == 0 && ibv_dereg_mr(scene.region) == 0);
    Scene other;
    REQUIRE(other.bind(other.rig.loop().responder, 2 * page + 1) == IBV_WC_MW_BIND_ERR);
}

void send_invalidates(const Numbers& /*numbers*/) {
    Scene scene;
    const Loop loop = scene.rig.loop();
    REQUIRE(scene.bind(loop.responder) == IBV_WC_SUCCESS);
    post_receive(loop.responder, scene.target.sge(page));
    ibv_sge message = scene.source.sge(page);
    ibv_send_wr request{
        .sg_list = &message, .num_sge = 1, .opcode = IBV_WR_SEND_WITH_INV, .send_flags = IBV_SEND_SIGNALED};
    request.invalidate_rkey = scene.key;
    ibv_send_wr* refused = nullptr;
    REQUIRE(ibv_post_send(loop.requester, &request, &refused) == 0 &&
            next_status(loop.requester) == IBV_WC_SUCCESS);
    ibv_wc received{};
    REQUIRE(ibv_poll_cq(loop.responder->recv_cq, 1, &received) == 1);
    REQUIRE(received.wc_flags == IBV_WC_WITH_INV && received.invalidated_rkey == scene.key &&
            received.byte_len == page);

    const std::uint32_t old_key = scene.key;
    REQUIRE(scene.bind(loop.responder) == IBV_WC_SUCCESS);
    REQUIRE(scene.write(loop.requester, page, scene.key) == IBV_WC_SUCCESS);
    REQUIRE(scene.write(loop.requester, page, old_key) == IBV_WC_REM_ACCESS_ERR);
}

void bind_keeps_its_turn(const Numbers& /*numbers*/) {
    Scene scene;
    const Loop loop = scene.rig.loop();
    post(loop.responder, IBV_WR_RDMA_WRITE, scene.source.sge(page), scene.target.address(),
         scene.target.mr->rkey);
    // This takes the WRITE's completion.
    REQUIRE(scene.bind(loop.responder) == IBV_WC_SUCCESS);
    ibv_wc second{};
    while (ibv_poll_cq(loop.responder->send_cq, 1, &second) == 0) {
    }
    REQUIRE(second.opcode == IBV_WC_BIND_MW && second.status == IBV_WC_SUCCESS);
}

void make_mistakes(const Numbers& /*numbers*/) {
    const Rig rig;
    ibv_qp* qp = rig.new_qp();
    ibv_qp_attr attributes{.qp_state = IBV_QPS_RTS, .port_num = 2};
    REQUIRE(ibv_modify_qp(qp, &attributes, IBV_QP_STATE) == EINVAL);
    attributes.qp_state = IBV_QPS_INIT;
    for (int again = 0; again < 2; ++again) {
        REQUIRE(ibv_modify_qp(qp, &attributes, IBV_QP_STATE | IBV_QP_PORT) == EINVAL);
    }
    REQUIRE(ibv_modify_qp(qp, &attributes,
                          IBV_QP_STATE | IBV_QP_PORT | IBV_QP_PKEY_INDEX | IBV_QP_ACCESS_FLAGS) == EINVAL);
    REQUIRE(ibv_reg_mr(rig.pd, &attributes, sizeof attributes, IBV_ACCESS_REMOTE_WRITE) == nullptr);
    REQUIRE(ibv_destroy_cq(qp->send_cq) == EBUSY);
}

}  // namespace

Cases window_cases() {
    return {{"window-grants-only-its-part", window_grants_only_its_part},
            {"send-invalidates", send_invalidates},
            {"bind-keeps-its-turn", bind_keeps_its_turn},
            {"make-mistakes", make_mistakes}};
}

}  // namespace spindrift::test
