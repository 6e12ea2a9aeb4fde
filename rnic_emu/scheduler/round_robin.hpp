// Serves the QPs that have something to send one packet each in turn, as a commodity RNIC does.
#pragma once

#include "common/core/ring_queue.hpp"
#include "common/wire/transport.hpp"

namespace spindrift::rnic {

/// It holds numbers and not pointers, so that a destroyed QP needs no search: its turn finds nothing.
class RoundRobin {
public:
    bool empty() const { return ready_.empty(); }

    /// The QP whose turn it is will also have the next.
    bool has_no_rival() const { return ready_.size() == 1; }

    /// The QP has become ready.
    void add(wire::Qpn qpn) { ready_.push_back(qpn); }

    /// Whose turn it is.
    wire::Qpn next() const { return ready_.front(); }

    /// Ends the turn of `next()`.
    void served(bool is_still_ready) {
        if (!is_still_ready) {
            ready_.drop_front();
        } else if (ready_.size() > 1) {
            ready_.push_back(ready_.pop_front());
        }
    }

private:
    RingQueue<wire::Qpn> ready_;
};

}  // namespace spindrift::rnic
