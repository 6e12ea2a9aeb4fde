// A program that minds its own business, and one that tries to use what is the first's.
#include <algorithm>
#include <cinttypes>
#include <numeric>

#include <poll.h>
#include <unistd.h>

#include "tests/verbs/raw_session.hpp"
#include "tests/verbs/rig.hpp"

namespace spindrift::test {
namespace {

using verbs::CmCall;
using verbs::Handle;
using verbs::Kind;

constexpr std::uint32_t length = 65536;
constexpr std::uint16_t port = 7000;
constexpr std::uint8_t secret_byte = 0x5a;

/// Moves and checks data until its standard input has a line.
void neighbour(const Numbers& /*numbers*/) {
    const Rig rig;
    const Buffer secret = rig.buffer(length);
    const Buffer source = rig.buffer(length);
    const Buffer target = rig.buffer(length);
    const Loop loop = rig.loop();
    ibv_srq_init_attr init{.attr = {.max_wr = 4, .max_sge = 1}};
    ibv_srq* srq = REQUIRE(ibv_create_srq(rig.pd, &init));
    const rdma_cm_id* listener = listen_on(port);
    std::ranges::fill(secret.bytes, secret_byte);
    std::printf("owns %" PRIu64 " %u %u\n", secret.address(), secret.mr->rkey, loop.responder->qp_num);

    std::uint32_t rounds = 0;
    for (pollfd input{STDIN_FILENO, POLLIN}; poll(&input, 1, 1) == 0; ++rounds) {
        std::iota(source.bytes.begin(), source.bytes.end(), static_cast<std::uint8_t>(rounds));
        if (rounds % 2 == 0) {
            post_receive(loop.responder, target.sge(length));
            post(loop.requester, IBV_WR_SEND, source.sge(length));
            REQUIRE(next_status(loop.responder) == IBV_WC_SUCCESS);
        } else {
            post(loop.requester, IBV_WR_RDMA_READ, target.sge(length), source.address(), source.mr->rkey);
        }
        REQUIRE(next_status(loop.requester) == IBV_WC_SUCCESS &&
                std::ranges::equal(source.bytes, target.bytes));
    }
    std::printf("verified %u messages\n", rounds);
    REQUIRE(is_all(secret, secret_byte));
    std::array<pollfd, 2> channels{{{rig.context->async_fd, POLLIN}, {listener->channel->fd, POLLIN}}};
    REQUIRE(poll(channels.data(), channels.size(), 0) == 0);
    REQUIRE(ibv_destroy_srq(srq) == 0 && ibv_dereg_mr(secret.mr) == 0);
}

/// The session has nothing, so whatever a handle names is another's.
void try_handle(const RawSession& session, Handle handle) {
    for (const Kind kind :
         {Kind::pd, Kind::region, Kind::window, Kind::channel, Kind::cq, Kind::srq, Kind::qp, Kind::cm_id}) {
        REQUIRE(session.error_of(verbs::Destroy{kind, handle}) == EINVAL);
    }
    REQUIRE(session.error_of(verbs::RegisterMemory{.pd = handle, .length = 8}) == EINVAL);
    REQUIRE(session.error_of(verbs::CreateCq{.capacity = 1, .channel = handle}) == EINVAL);
    REQUIRE(session.error_of(verbs::InheritMemory{handle}) == EINVAL);
    REQUIRE(session.error_of(verbs::ResizeCq{handle, 1024}) == EINVAL);
    REQUIRE(session.error_of(verbs::CreateSrq{.pd = handle, .capacity = 1}) == EINVAL);
    REQUIRE(session.error_of(verbs::ArmSrq{handle, 1}) == EINVAL);
    REQUIRE(session.error_of(verbs::QuerySrq{handle}) == EINVAL);
    REQUIRE(session.error_of(verbs::ModifyQp{.qp = handle, .state = rnic::QpState::error}) == EINVAL);
    REQUIRE(session.error_of(verbs::QueryQp{handle}) == EINVAL);
    for (const auto verb : {CmCall::Verb::create, CmCall::Verb::listen, CmCall::Verb::echo}) {
        REQUIRE(session.error_of(CmCall{.verb = verb, .id = handle, .channel = handle}) == EINVAL);
    }
}

/// With one of each of its own, the session tries another's in each place of a command.
void try_beside_own(const RawSession& session, Handle handle) {
    const Handle pd = session.get(verbs::AllocatePd{}).handle;
    const Handle cq = session.get(verbs::CreateCq{.capacity = 1, .channel = verbs::no_handle}).handle;
    const auto create_qp = [&](Handle domain, Handle send_cq, Handle srq) {
        return session.error_of(
            verbs::CreateQp{.pd = domain, .send_cq = send_cq, .receive_cq = cq, .srq = srq});
    };
    REQUIRE(create_qp(handle, cq, verbs::no_handle) == (handle == pd ? 0 : EINVAL));
    REQUIRE(create_qp(pd, handle, verbs::no_handle) == (handle == cq ? 0 : EINVAL));
    REQUIRE(create_qp(pd, cq, handle) == EINVAL);
    REQUIRE(session.error_of(verbs::RegisterMemory{.pd = pd, .length = 8, .replaced = handle}) ==
            (handle == 0 ? 0 : EINVAL));
}

void try_key(const Rig& rig, std::uint64_t address, std::uint32_t key) {
    const Buffer own = rig.buffer(length);
    for (const ibv_wr_opcode opcode : {IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ}) {
        ibv_qp* qp = rig.loop().requester;
        post(qp, opcode, own.sge(length), address, key);
        REQUIRE(next_status(qp) == IBV_WC_REM_ACCESS_ERR);
        qp = rig.loop().requester;
        post(qp, opcode, {address, length, key}, own.address(), own.mr->rkey);
        REQUIRE(next_status(qp) == IBV_WC_LOC_PROT_ERR);
    }
    REQUIRE(is_all(own, 0));
}

void try_datagrams(const Rig& rig, std::uint32_t qpn) {
    ibv_qp* qp = rig.datagram_qp();
    ibv_ah_attr way = rig.way_to_itself();
    ibv_send_wr request{.opcode = IBV_WR_SEND,
                        .send_flags = IBV_SEND_SIGNALED,
                        .wr = {.ud = {REQUIRE(ibv_create_ah(rig.pd, &way)), qpn, queue_key}}};
    ibv_send_wr* refused = nullptr;
    REQUIRE(ibv_post_send(qp, &request, &refused) == 0 && next_status(qp) == IBV_WC_SUCCESS);
    // With this Q_Key it could forge the CM's messages.
    ibv_qp_attr management{.qkey = 0x80010000};
    REQUIRE(ibv_modify_qp(qp, &management, IBV_QP_QKEY) == EPERM);
}

/// Takes what `neighbour` says that it owns.
void trespass(const Numbers& numbers) {
    const auto key = static_cast<std::uint32_t>(numbers.at(1));
    const auto qpn = static_cast<std::uint32_t>(numbers.at(2));
    // On a fresh RNIC, all its other handles are small.
    for (const Handle handle : {0U, 1U, 2U, 3U, key, qpn}) {
        try_handle(RawSession{}, handle);
        try_beside_own(RawSession{}, handle);
    }
    REQUIRE(
        verbs::call(os::connect_to(REQUIRE(std::getenv(verbs::variable::socket)), verbs::socket_type).get(),
                    verbs::Join{})
            .error == ENODEV);
    const Rig rig;
    try_key(rig, numbers[0], key);
    try_datagrams(rig, qpn);
    sockaddr_in taken{AF_INET, htobe16(port)};
    REQUIRE(rdma_bind_addr(new_cm_id(), reinterpret_cast<sockaddr*>(&taken)) == -1 && errno == EADDRINUSE);
}

}  // namespace

Cases sharing_cases() {
    return {{"neighbour", neighbour}, {"trespass", trespass}};
}

}  // namespace spindrift::test
