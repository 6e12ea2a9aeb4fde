// A QP's requests in flight, for a congestion control that follows ACKs: their bytes, and when each left.
#pragma once

#include "rnic_emu/congestion/scheme.hpp"
#include "rnic_emu/qp/queue_pair.hpp"

namespace spindrift::rnic::congestion {

class Flight {
public:
    /// The QP has just sent a request. False if it was a resend.
    bool add(Time now, QueuePair& qp);
    /// The next `Acked` is marked.
    void mark() { is_marked_ = true; }
    /// Empty unless the QP's peer has acknowledged more since the last call.
    std::optional<Acked> take_acked(Time now, const RequesterState& requester);

    /// Without what the requester has gone back over.
    std::uint64_t bytes(const RequesterState& requester) const;

private:
    struct Request {
        Sequence end;
        /// The payload of all requests up to this one.
        std::uint64_t total;
        /// Never for a READ, whose time depends on its length.
        Time sent_at;
    };

    RingQueue<Request> requests_;
    Sequence sent_ = 0;
    std::uint64_t sent_total_ = 0;
    std::uint64_t acked_total_ = 0;
    /// Karn's rule: an ACK up to here may be for a resend, or may have waited for one.
    Sequence untimed_until_ = 0;
    Sequence round_end_ = 0;
    bool is_marked_ = false;
};

}  // namespace spindrift::rnic::congestion
