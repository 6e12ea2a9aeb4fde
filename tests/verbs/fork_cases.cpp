// Programs that fork after they have opened the device.
#include <algorithm>
#include <array>
#include <functional>

#include <sys/wait.h>
#include <unistd.h>

#include "tests/verbs/rig.hpp"

namespace spindrift::test {
namespace {

constexpr std::uint32_t length = 8192;
constexpr std::uint16_t port = 7000;

pid_t start_child(const std::function<void()>& work) {
    const pid_t child = fork();
    if (child == 0) {
        work();
        std::_Exit(0);
    }
    return child;
}

void wait_for(pid_t child) {
    int status = -1;
    REQUIRE(waitpid(child, &status, 0) == child && status == 0);
}

/// From one process to another.
class Signal {
public:
    Signal() { REQUIRE(pipe(ends_.data()) == 0); }
    void give(std::uint64_t value = 0) const { REQUIRE(write(ends_[1], &value, sizeof value) > 0); }

    template <typename Value = std::uint32_t>
    Value await() const {
        std::uint64_t value = 0;
        alarm(20);
        REQUIRE(read(ends_[0], &value, sizeof value) > 0);
        return static_cast<Value>(value);
    }

private:
    std::array<int, 2> ends_{};
};

Buffer registered_again(const Rig& rig, const Buffer& buffer) {
    return {buffer.bytes, REQUIRE(ibv_reg_mr(rig.pd, buffer.bytes.data(), length, IBV_ACCESS_LOCAL_WRITE))};
}

void send_and_check(const Loop& loop, const Buffer& source, const Buffer& target, std::uint8_t value) {
    std::ranges::fill(source.bytes, value);
    post_receive(loop.responder, target.sge(length));
    post(loop.requester, IBV_WR_SEND, source.sge(length));
    REQUIRE(next_status(loop.requester) == IBV_WC_SUCCESS && next_status(loop.responder) == IBV_WC_SUCCESS);
    REQUIRE(is_all(target, value));
}

/// With its own regions and then with inherited ones, on the parent's QPs, which the parent then uses again.
void child_moves_its_own_bytes(const Numbers& /*numbers*/) {
    const Rig rig;
    const Buffer source = rig.buffer(length);
    const Buffer target = rig.buffer(length);
    const Loop loop = rig.loop();
    send_and_check(loop, source, target, 1);
    wait_for(start_child(
        [&] { send_and_check(loop, registered_again(rig, source), registered_again(rig, target), 2); }));
    wait_for(start_child([&] {
        for (std::uint32_t round = 0; round < 2 * queue_depth; ++round) {
            send_and_check(loop, source, target, 3);
        }
        wait_for(start_child([&] { send_and_check(loop, source, target, 4); }));
        REQUIRE(is_all(target, 3));
    }));
    REQUIRE(is_all(target, 1));
    send_and_check(loop, source, target, 5);
}

void parent_and_children_work_at_once(const Numbers& /*numbers*/) {
    const Rig rig;
    const Buffer source = rig.buffer(length);
    const Buffer target = rig.buffer(length);
    const auto work = [&](std::uint8_t value) {
        for (int round = 0; round < 20; ++round) {
            send_and_check(rig.loop(), registered_again(rig, source), target, value);
        }
    };
    const pid_t first = start_child([&] { work(1); });
    const pid_t second = start_child([&] { work(2); });
    work(3);
    wait_for(first);
    wait_for(second);
}

void childs_objects_go_with_it(const Numbers& /*numbers*/) {
    const Rig rig;
    rdma_cm_id* id = new_cm_id();
    wait_for(start_child([&] {
        rig.loop();
        rig.buffer(length);
        listen_on(port);
    }));
    sockaddr_in any{AF_INET, htobe16(port)};
    // The RNIC may hear of the child's end only after these calls.
    for (int tries = 0; ibv_dealloc_pd(rig.pd) != 0; ++tries) {
        REQUIRE(errno == EBUSY && tries < 1000);
    }
    for (int tries = 0; rdma_bind_addr(id, reinterpret_cast<sockaddr*>(&any)) != 0; ++tries) {
        REQUIRE(errno == EADDRINUSE && tries < 1000);
    }
}

void daemonise(const Numbers& /*numbers*/) {
    const Rig rig;
    const Buffer source = rig.buffer(length);
    const Buffer target = rig.buffer(length);
    const Loop loop = rig.loop();
    ibv_context* const of_cm = rdma_get_devices(nullptr)[0];
    for (int generation = 0; generation < 2; ++generation) {
        const pid_t parent = getpid();
        REQUIRE(daemon(0, 1) == 0);
        while (getppid() == parent) {
            usleep(1000);
        }
    }
    send_and_check(rig.loop(), rig.buffer(length), rig.buffer(length), 1);
    send_and_check(loop, source, target, 2);
    // Peers now reach this process by the key that the first one was given.
    std::ranges::fill(source.bytes, 3);
    post(loop.requester, IBV_WR_RDMA_WRITE, source.sge(length), target.address(), target.mr->rkey);
    REQUIRE(next_status(loop.requester) == IBV_WC_SUCCESS && is_all(target, 3));
    REQUIRE(rdma_get_devices(nullptr)[0] == of_cm);
    listen_on(port);
}

/// The parent's receives, on a QP and on an SRQ, its READ, and a WRITE with immediate data to its rkey.
void child_polls_for_parents_memory(const Numbers& numbers) {
    const bool is_shared = numbers.at(0) != 0;
    const ibv_wc_status expected = is_shared ? IBV_WC_SUCCESS : IBV_WC_LOC_PROT_ERR;
    const Rig rig;
    ibv_srq_init_attr init{.attr = {queue_depth, 1}};
    for (const Loop& loop : {rig.loop(), rig.loop(nullptr, REQUIRE(ibv_create_srq(rig.pd, &init)))}) {
        for (const ibv_wr_opcode opcode : {IBV_WR_SEND, IBV_WR_RDMA_WRITE_WITH_IMM}) {
            const Buffer target = rig.buffer(length, is_shared);
            post_receive(loop.responder, target.sge(length));
            wait_for(start_child([&] {
                const Buffer source = rig.buffer(length);
                std::ranges::fill(source.bytes, 1);
                post(loop.requester, opcode, source.sge(length), target.address(), target.mr->rkey);
                REQUIRE(next_status(loop.requester) == IBV_WC_SUCCESS);
                REQUIRE(next_status(loop.responder) == expected && is_all(target, is_shared ? 1 : 0));
            }));
            REQUIRE(is_all(target, 1));
        }
    }
    // The other way round.
    const Loop loop = rig.loop();
    const Buffer source = rig.buffer(length, true);
    const Buffer target = rig.buffer(length, is_shared);
    std::ranges::fill(source.bytes, 2);
    const Signal posted;
    const Signal polled;
    const pid_t child = start_child([&] {
        post(loop.requester, IBV_WR_RDMA_READ, target.sge(length), source.address(), source.mr->rkey);
        posted.give();
        polled.await();
    });
    posted.await();
    REQUIRE(next_status(loop.requester) == expected && is_all(target, is_shared ? 2 : 0));
    polled.give();
    wait_for(child);
}

void child_polls_what_came_before_it(const Numbers& /*numbers*/) {
    const Rig rig;
    const Buffer source = rig.buffer(length);
    const Buffer target = rig.buffer(length);
    const Loop loop = rig.loop();
    wait_for(start_child([] {}));
    std::ranges::fill(source.bytes, 1);
    post_receive(loop.responder, target.sge(length));
    post(loop.requester, IBV_WR_SEND, source.sge(length));
    REQUIRE(next_status(loop.requester) == IBV_WC_SUCCESS);
    wait_for(
        start_child([&] { REQUIRE(next_status(loop.responder) == IBV_WC_SUCCESS && is_all(target, 1)); }));
}

void child_uses_inherited_region(const Numbers& numbers) {
    const Rig rig;
    const Buffer source = rig.buffer(length, numbers.at(0) != 0);
    const Buffer target = rig.buffer(length, numbers.at(0) != 0);
    const Loop loop = rig.loop();
    wait_for(start_child([&] {
        send_and_check(loop, source, target, 1);
        send_and_check(loop, source, target, 2);
    }));
}

/// The daemon makes no call until the data has come. It has an idle elder brother, and an idle child.
void daemonise_as_target(const Numbers& numbers) {
    const Signal to_peer;
    const Signal from_peer;
    const Signal done;
    start_child([&] {
        const Rig rig;
        const Buffer source = rig.buffer(length);
        std::ranges::fill(source.bytes, 1);
        ibv_qp* qp = rig.new_qp();
        from_peer.give(qp->qp_num);
        rig.connect(qp, to_peer.await());
        const auto address = to_peer.await<std::uint64_t>();
        post(qp, IBV_WR_RDMA_WRITE, source.sge(length), address, to_peer.await());
        post(qp, IBV_WR_SEND, source.sge(length));
        const bool has_written = next_status(qp) == IBV_WC_SUCCESS;
        from_peer.give(has_written && next_status(qp) == IBV_WC_SUCCESS ? 1 : 0);
    });
    const Rig rig;
    const Buffer received = rig.buffer(length);
    const Buffer written = rig.buffer(length);
    ibv_qp* qp = rig.new_qp();
    rig.connect(qp, from_peer.await());
    post_receive(qp, received.sge(length));
    start_child([&] { done.await(); });
    if (numbers.at(0) != 0) {
        REQUIRE(daemon(1, 1) == 0);
    } else {
        const pid_t parent = getpid();
        if (fork() != 0) {
            std::_Exit(0);
        }
        while (getppid() == parent) {
            usleep(1000);
        }
        // So that the RNIC has seen the parent's end.
        const Rig other;
    }
    start_child([&] { done.await(); });
    to_peer.give(qp->qp_num);
    to_peer.give(written.address());
    to_peer.give(written.mr->rkey);
    const bool has_sent = from_peer.await() != 0;
    done.give();
    done.give();
    REQUIRE(has_sent && is_all(received, 1) && is_all(written, 1) && next_status(qp) == IBV_WC_SUCCESS);
}

void child_has_closed_its_descriptors(const Numbers& /*numbers*/) {
    const Rig rig;
    const pid_t parent = getpid();
    REQUIRE(daemon(0, 1) == 0);
    closefrom(STDERR_FILENO + 1);
    while (getppid() == parent) {
        usleep(1000);
    }
    // So that the RNIC has seen the socket close.
    const Rig other;
    REQUIRE(ibv_alloc_pd(rig.context) == nullptr && errno == ENODEV);
}

}  // namespace

Cases fork_cases() {
    return {{"fork-own-bytes", child_moves_its_own_bytes},
            {"fork-at-once", parent_and_children_work_at_once},
            {"fork-objects-go", childs_objects_go_with_it},
            {"fork-polls-for-parent", child_polls_for_parents_memory},
            {"fork-polls-earlier-data", child_polls_what_came_before_it},
            {"fork-uses-inherited-region", child_uses_inherited_region},
            {"daemonise", daemonise},
            {"daemonise-as-target", daemonise_as_target},
            {"daemonise-and-close-all", child_has_closed_its_descriptors}};
}

}  // namespace spindrift::test
