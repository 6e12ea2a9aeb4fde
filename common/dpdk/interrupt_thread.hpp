// Keeps the EAL's interrupt thread from pulling a virtual device out from under our threads.
//
// When a memif peer goes away, the driver's handler on that thread marks the link down and at once unmaps the
// shared rings, which an lcore may be reading. The driver has neither a lock nor a callback there.
#pragma once

#include <memory>

struct rte_rcu_qsbr;  // NOLINT(readability-identifier-naming): DPDK's.

namespace spindrift::dpdk {

/// While one exists for an lcore, the interrupt thread unmaps nothing until that lcore has next been
/// `between_bursts`. By then it has seen the link go down, and keeps off the rings.
class UnmapGuard {
public:
    explicit UnmapGuard(unsigned lcore);
    UnmapGuard(const UnmapGuard&) = delete;
    UnmapGuard& operator=(const UnmapGuard&) = delete;
    ~UnmapGuard();

    void between_bursts() const;

private:
    rte_rcu_qsbr* readers_;
    unsigned lcore_;
};

/// While it exists, the interrupt thread is between handlers and stays there. The control thread can then
/// start, stop or close a device without racing its driver's handlers.
class InterruptPause {
public:
    InterruptPause();
    InterruptPause(const InterruptPause&) = delete;
    InterruptPause& operator=(const InterruptPause&) = delete;
    ~InterruptPause();

private:
    struct Gate;

    std::shared_ptr<Gate> gate_;
};

}  // namespace spindrift::dpdk
