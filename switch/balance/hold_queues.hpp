// Restores a moved flow's order, for Gemma and ConWeave: packets of the new path wait in a suspended queue
// until the old path's tail has passed, or a timer or a full buffer ends the wait.
#pragma once

#include <queue>

#include "common/core/timer_queue.hpp"
#include "switch/balance/control_frames.hpp"
#include "switch/balance/flow_table.hpp"

namespace spindrift::switching {

/// What a packet says about a move of its flow.
struct MoveMark {
    enum class Role : std::uint8_t {
        none,
        tail,      ///< The last of the old path.
        follower,  ///< On the new path, sent before the source had the answer.
        probe,     ///< An empty packet that the source sent after the tail, on its path.
    };

    Role role = Role::none;
    /// Counts the moves, and is the same for a tail and its followers.
    std::uint8_t phase = 0;
};

class HoldQueues {
public:
    /// Each move gets one `answer`, with its phase and its flow filled in. A flow is remembered for
    /// `lifetime`.
    HoldQueues(const SchemeSetup& setup, ControlBody::Kind answer, std::uint32_t queues_per_port,
               Duration lifetime);
    HoldQueues(const HoldQueues&) = delete;
    HoldQueues& operator=(const HoldQueues&) = delete;
    ~HoldQueues();

    /// Lands a packet with a mark, or holds it. A follower that is the first to wait does so until
    /// `deadline`.
    void take(Time now, const Transit& transit, MoveMark mark, Time deadline);
    /// The tail has passed or is lost, so the move is answered, again if need be. The caller keeps the
    /// packet.
    void take_probe(Time now, const Transit& transit, std::uint8_t phase);
    /// Does nothing unless the flow is being held.
    void set_deadline(FlowKey flow, Time deadline);

    void advance(Time now);
    Time next_deadline() const {
        return std::min(timers_.next_deadline(), refunds_.empty() ? Time::never() : refunds_.top().due);
    }

private:
    using QueueId = TimerQueue::Id;
    static constexpr QueueId none = UINT32_MAX;

    struct Flow {
        Time last_seen;
        QueueId queue = none;
        std::uint8_t phase = 0;
        /// Followers of this phase pass.
        bool is_open = false;
    };

    /// Where an answer goes.
    struct Origin {
        FlowKey flow = 0;
        wire::IpAddress source{};
        wire::IpAddress destination{};
        PortId port = 0;
    };

    struct Queue {
        Origin origin;
        RingQueue<Packet> packets;
    };

    /// What a held packet's link is still charged with.
    struct Refund {
        Time due;
        std::uint32_t length = 0;
        Note note;

        auto operator<=>(const Refund&) const = default;
    };

    bool hold(Time now, QueueId id, Packet packet);
    Flow* enter(Time now, FlowKey key, std::uint8_t phase);
    QueueId suspend(const Origin& origin, Time deadline);
    void resume(Flow& flow);
    void open(Time now, Flow& flow, Origin origin);

    Context& context_;
    Egress& egress_;
    ControlSender control_;
    ControlBody::Kind answer_;
    std::uint32_t queues_per_port_;
    Duration lifetime_;
    FlowTable<Flow> flows_;
    std::vector<Queue> queues_;
    std::vector<QueueId> free_;
    std::vector<std::uint32_t> in_use_;  ///< By port.
    TimerQueue timers_;
    std::priority_queue<Refund, std::vector<Refund>, std::greater<>> refunds_;
};

}  // namespace spindrift::switching
