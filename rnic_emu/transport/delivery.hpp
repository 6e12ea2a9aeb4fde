// Places a burst's payloads in one batch, and holds completions back until their data is in memory.
#pragma once

#include "rnic_emu/memory/transfer_batch.hpp"
#include "rnic_emu/qp/queue_pair.hpp"

namespace spindrift::rnic {

/// A word, so that a placement has no padding to copy around.
enum class Payload : std::uint32_t { of_send, of_write, of_response };

struct Placement {
    QueuePair* qp;
    Psn psn;
    Payload payload;

    HostMemory* memory() const { return qp->pd->memory; }
    bool is_abandoned() const { return qp->memory_failed; }
};

class Delivery {
public:
    struct Failure {
        Placement placement;
        /// Its request had already left its queue, and that completion now carries the error.
        bool is_reported;
    };

    /// The frame must live until `flush`.
    [[gnu::always_inline]] void place(const Transfer& transfer, const Placement& placement) {
        batch_.add(transfer, placement);
    }

    bool holds_completions() const { return !batch_.empty(); }

    void complete(QueuePair& qp, const Completion& completion, bool signalled = true) {
        if (Completion* place = place_for(qp, completion.operation, signalled)) {
            *place = completion;
        }
    }

    /// For a caller that builds the completion there: copying one that was just built would stall on its
    /// narrow stores. Null if it is not wanted.
    [[gnu::always_inline]] Completion* place_for(QueuePair& qp, Operation operation, bool signalled) {
        if (holds_completions()) {
            return &held_.emplace_back(Held{{}, &qp, batch_.size(), signalled}).completion;
        }
        return signalled ? add_to_queue(qp, operation) : nullptr;
    }

    /// Gives the first failed placement of each QP that had one. The caller must fail those QPs.
    std::span<const Failure> flush();

    /// The completions that found their queue full. The caller must fail their QPs, and empty it.
    RingQueue<Completion>& lost() { return lost_; }

    /// See `Device::has_news`.
    bool has_news = false;

private:
    struct Held {
        Completion completion;
        QueuePair* qp;
        std::size_t placements_before;
        bool signalled;
    };

    Completion* add_to_queue(const QueuePair& qp, Operation operation) {
        has_news = true;
        Completion* place = (operation >= Operation::receive ? qp.receive_cq : qp.send_cq)->add();
        return place != nullptr ? place : &lost_.grow_back();
    }

    bool spoil_completions(std::size_t index, const Placement& placement);

    TransferBatch<Placement> batch_;
    std::vector<Held> held_;
    std::vector<Failure> failures_;
    RingQueue<Completion> lost_;
};

}  // namespace spindrift::rnic
