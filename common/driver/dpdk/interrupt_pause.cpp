#include "common/driver/dpdk/interrupt_pause.hpp"

#include <latch>

#include <rte_alarm.h>

namespace spindrift::dpdk {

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
