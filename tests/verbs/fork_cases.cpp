// Programs that fork after they have opened the device.
#include <algorithm>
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
            {"daemonise", daemonise},
            {"daemonise-and-close-all", child_has_closed_its_descriptors}};
}

}  // namespace spindrift::test
