// Keeps the EAL's interrupt thread away from a virtual device that the control thread is changing.
#pragma once

#include <memory>

namespace spindrift::dpdk {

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
