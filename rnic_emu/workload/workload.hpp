// Traffic that drives the RNIC through its public API.
#pragma once

#include "rnic_emu/workload/client.hpp"
#include "rnic_emu/workload/results.hpp"

namespace spindrift::rnic::workload {

class Workload : public FlowOwner {
public:
    /// Called when `next_deadline` has come. The time is the device's.
    virtual void advance() = 0;
    virtual Time next_deadline() const = 0;

    /// Ends early: what has completed is verified, and the rest is given up.
    virtual void stop() = 0;

    /// All its flows are closed, and the result is final.
    virtual bool is_finished() const = 0;
    virtual Result result() const = 0;
};

}  // namespace spindrift::rnic::workload
