#include "common/dpdk/interrupt_thread.hpp"

#include <atomic>
#include <cstdlib>
#include <latch>
#include <thread>

#include <dlfcn.h>
#include <rte_alarm.h>
#include <rte_interrupts.h>
#include <rte_rcu_qsbr.h>
#include <sys/mman.h>

#include "common/dpdk/settings.hpp"

namespace spindrift::dpdk {
namespace {

/// Never freed, as the interrupt thread outlives `main`.
rte_rcu_qsbr* lcore_readers() {
    static rte_rcu_qsbr* const readers = [] {
        void* memory =
            ::operator new(rte_rcu_qsbr_get_memsize(max_lcores), std::align_val_t{RTE_CACHE_LINE_SIZE});
        rte_rcu_qsbr_init(static_cast<rte_rcu_qsbr*>(memory), max_lcores);
        return static_cast<rte_rcu_qsbr*>(memory);
    }();
    return readers;
}

void wait_for_lcores() {
    const std::uint64_t token = rte_rcu_qsbr_start(lcore_readers());
    // Sleeping rather than spinning, since the lcore may be waiting for this very CPU.
    while (rte_rcu_qsbr_check(lcore_readers(), token, false) == 0) {
        std::this_thread::sleep_for(std::chrono::microseconds{100});
    }
}

}  // namespace

UnmapGuard::UnmapGuard(unsigned lcore) : readers_(lcore_readers()), lcore_(lcore) {
    rte_rcu_qsbr_thread_register(readers_, lcore_);
    rte_rcu_qsbr_thread_online(readers_, lcore_);
}

UnmapGuard::~UnmapGuard() {
    rte_rcu_qsbr_thread_offline(readers_, lcore_);
    rte_rcu_qsbr_thread_unregister(readers_, lcore_);
}

void UnmapGuard::between_bursts() const {
    rte_rcu_qsbr_quiescent(readers_, lcore_);
}

struct InterruptPause::Gate {
    std::latch arrived{1};
    std::latch released{1};
};

InterruptPause::InterruptPause() : gate_(std::make_shared<Gate>()) {
    // Alarms run on the interrupt thread.
    const auto wait_at_gate = [](void* shared) {
        const std::shared_ptr gate = *static_cast<std::shared_ptr<Gate>*>(shared);
        gate->arrived.count_down();
        gate->released.wait();
    };
    if (rte_eal_alarm_set(1, wait_at_gate, &gate_) == 0) {
        gate_->arrived.wait();
    }
}

InterruptPause::~InterruptPause() {
    gate_->released.count_down();
}

}  // namespace spindrift::dpdk

/// Takes the place of the C library's for the whole program, drivers included: the call is the only point
/// between the driver's marking the link down and its rings' going away.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the library's names are reserved ones.
extern "C" int munmap(void* address, std::size_t length) noexcept {
    static const auto next = reinterpret_cast<int (*)(void*, std::size_t)>(dlsym(RTLD_NEXT, "munmap"));
    if (rte_thread_is_intr() != 0) {
        spindrift::dpdk::wait_for_lcores();
    }
    return next(address, length);
}
