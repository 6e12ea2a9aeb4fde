#include "rnic_emu/transport/delivery.hpp"

namespace spindrift::rnic {

std::span<const Delivery::Failure> Delivery::flush() {
    failures_.clear();
    batch_.run(&HostMemory::scatter, [&](std::size_t index, const Placement& placement) {
        placement.qp->memory_failed = true;
        failures_.push_back({placement, spoil_completions(index, placement)});
    });
    for (const Failure& failure : failures_) {
        failure.placement.qp->memory_failed = false;
    }
    for (const Held& held : held_) {
        if (held.signalled) {
            *add_to_queue(*held.qp, held.completion.operation) = held.completion;
        }
    }
    held_.clear();
    return failures_;
}

/// Nothing that the QP completed after the failed placement may look like a success.
bool Delivery::spoil_completions(std::size_t index, const Placement& placement) {
    bool is_reported = false;
    for (Held& held : held_) {
        if (held.qp != placement.qp || held.placements_before <= index) {
            continue;
        }
        const bool is_receive = held.completion.operation >= Operation::receive;
        const bool is_its_own =
            !is_reported && placement.payload == (is_receive ? Payload::of_send : Payload::of_response);
        held.completion.status = is_its_own ? Status::local_protection_error : Status::flushed;
        held.signalled = true;
        is_reported |= is_its_own;
    }
    return is_reported;
}

}  // namespace spindrift::rnic
