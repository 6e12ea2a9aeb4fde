// The egress stage: eight queues for each port and for each link to another shard, and what guards them.
#pragma once

#include "common/core/priority_arbiter.hpp"
#include "common/core/ring_queue.hpp"
#include "common/core/shaper.hpp"
#include "switch/buffer/credit_return.hpp"
#include "switch/buffer/ecn_marker.hpp"
#include "switch/buffer/flow_control.hpp"
#include "switch/buffer/ingress_accounts.hpp"
#include "switch/context.hpp"
#include "switch/shard.hpp"
#include "switch/shard_message.hpp"

namespace spindrift::switching {

/// A lossless frame is charged to its ingress port, on that port's shard, for its whole stay. Any other is
/// charged to the queue that it waits in, on each shard in turn.
class Egress {
public:
    Egress(const Settings& settings, const DriverLimits& limits, Context& context, Shard& engine)
        : Egress(settings, BufferPlan{settings}, limits, context, engine) {}
    Egress(const Egress&) = delete;
    Egress& operator=(const Egress&) = delete;
    ~Egress();

    /// Takes a finished frame for `note.egress`, which may be another shard's.
    void send(Packet packet, Note note) {
        const Port& port = context_.ports[note.egress()];
        if (!port.is_up) [[unlikely]] {
            context_.drop(packet, &Drops::link_down);
            return;
        }
        enqueue(port.outlet, packet, note);
    }

    /// `outlet` is a port of this shard that is up, or a link. The ingress is this shard's, or the gateway.
    [[gnu::always_inline]] void enqueue(PortId outlet, Packet packet, Note note) {
        Queue& queue = queues_[outlet][note.priority()];
        const std::uint32_t length = packet.length();
        const bool is_admitted =
            is_lossless(note)
                ? accounts_.admit(note.ingress(), note.priority(), length) || admit_and_pause(note, length)
                : buffer_.admit(length, [&] { return backlog(outlet, queue); });
        if (!is_admitted) [[unlikely]] {
            refuse(outlet, packet, note);
            return;
        }
        push_or_divert(outlet, queue, packet, length, note);
    }

    /// From now on, frames that come by an uplink and go down by a port of this shard stop in `landing`
    /// before their queue.
    void watch_last_hop() { watches_last_hop_ = true; }
    /// The caller passes each to `land`, and empties it.
    std::vector<Packet>& landing() { return landing_; }
    [[gnu::always_inline]] void land(Packet packet) {
        const auto note = packet.note<Note>();
        push(note.egress(), queues_[note.egress()][note.priority()], packet, packet.length(), note);
    }

    /// A packet from `landing` is about to wait somewhere, until `release`. It moves to the shared space, and
    /// the caller owes a `refund` for its note as it was. False if there is no room for that.
    [[nodiscard]] bool hold(Packet packet);
    void release(Packet packet);
    /// A packet that has been charged to the buffer goes no further.
    void discard(Packet packet);

    /// For a frame that waits before this stage, behind `ahead`. False if it is refused.
    bool charge(PortId ingress, Priority priority, std::uint32_t length, Occupancy ahead);
    void refund(PortId ingress, Priority priority, std::uint32_t length);
    /// See `IngressAccounts::set_copying`.
    void set_copying(bool is_copying) { accounts_.set_copying(is_copying); }
    /// Whether the port has more queued than it may, not counting what is `waiting` there.
    bool is_backed_up(PortId ingress, Priority priority, Occupancy waiting) const {
        return is_protected(priority) && accounts_.is_over(ingress, priority, waiting);
    }

    /// From now on, it tells the other shards what waits at its fabric ports.
    void share_queue_depths() { shares_depths_ = context_.shard_count > 1; }
    void note_queue_depth(const ShardMessage& message) {
        published_[message.port] = {message.bytes, message.paused};
    }
    /// In all priorities of any port. For another shard's it is a moment old, and right within a quarter.
    std::uint64_t queued_bytes(PortId port) const {
        if (context_.ports[port].shard != context_.shard) {
            return published_[port].bytes;
        }
        std::uint64_t bytes = 0;
        for (PrioritySet rest = outlets_[port].occupied; rest != 0; rest &= rest - 1) {
            bytes += queues_[port][std::countr_zero(rest)].bytes;
        }
        return bytes;
    }
    /// How long a frame would wait at any port, behind `more_bytes` that are not queued yet.
    Duration wait_at(Time now, PortId port, std::uint64_t more_bytes) const {
        const Time free_at = outlets_[port].shaper.free_at();
        return time_for(port, queued_bytes(port) + more_bytes) + (free_at > now ? free_at - now : Duration{});
    }
    /// The same within one queue of this shard, if it has the port to itself.
    Duration wait_in_queue(PortId port, Priority priority) const {
        return time_for(port, queues_[port][priority].bytes);
    }
    /// At the line rate of any port, or at a nominal one.
    Duration time_for(PortId port, std::uint64_t bytes) const {
        return {static_cast<std::int64_t>(bytes * outlets_[port].ticks_per_kibibyte >> 10)};
    }
    /// Of any port.
    PrioritySet paused_by_peer(Time now, PortId port) {
        return context_.ports[port].shard == context_.shard ? flow_control_[port].paused(now)
                                                            : published_[port].paused;
    }

    /// Takes a frame that another shard has sent for one of this shard's ports.
    void take_over(Packet packet, Note note);

    /// Takes a packet of `Note::Kind::credit`.
    void receive_credit(Packet packet);
    void receive_pause(Time now, PortId port, const wire::PfcFrame& frame);

    /// Messages overtake the link's frames, so a station is known before the frame that revealed it arrives.
    void tell(ShardId shard, const ShardMessage& message);
    void tell_others(const ShardMessage& message);

    std::size_t transmit(Time now, PortId outlet, std::span<Packet> room);
    Time next_departure(PortId outlet) const;

    /// For a port of this shard. What waits for one that has gone down is dropped.
    void set_link(Time now, PortId port, bool up);
    void set_rate(PortId port, std::optional<Rate> rate);

    void set_thresholds(const Settings& settings);

    SharedBuffer& buffer() { return buffer_; }
    std::size_t queued_packets() const;
    std::size_t held_packets() const { return held_; }
    PortProbe probe(Time now, PortId port) const;
    PriorityProbe probe_priorities(Time now, PortId port) const;

    /// Fills in all that this stage counts.
    void report(Time now, Snapshot& snapshot) const;

private:
    static constexpr std::uint32_t max_waiting_messages = 4096;

    /// One cache line.
    struct alignas(64) Queue {
        RingQueue<Packet> packets;
        std::uint64_t bytes = 0;
        std::uint64_t peak_bytes = 0;  ///< As of the last departure.
        std::uint64_t kmin = UINT64_MAX;
        std::uint64_t tx_packets = 0;
        std::uint64_t tx_bytes = 0;
    };

    struct Depth {
        std::uint64_t bytes = 0;
        PrioritySet paused = 0;
    };

    /// What a queue counts off the fast path.
    struct Congestion {
        std::uint64_t buffer_full = 0;
        std::uint64_t ecn_marked = 0;
    };

    /// One cache line.
    struct alignas(64) Outlet {
        PrioritySet occupied = 0;
        bool is_shaped = false;
        bool is_link = false;
        /// A port may be paused or pausing, or a link has messages or credit to send.
        bool has_control = false;
        Shaper shaper;
        /// At its line rate, or at a nominal one.
        std::uint64_t ticks_per_kibibyte = 0;
        /// The same while it is not shaped.
        std::uint64_t unshaped_ticks_per_kibibyte = 0;
        /// Of the moments at which several queues held packets. Each queue has its own for the others.
        std::uint64_t joint_peak_bytes = 0;
    };

    Egress(const Settings& settings, const BufferPlan& plan, const DriverLimits& limits, Context& context,
           Shard& engine);

    /// Moves the front of the queue into all of `room`, or as much as the shaper allows.
    static Occupancy take(Queue& queue, std::span<Packet> room);
    static Occupancy take_shaped(Time now, Shaper& shaper, Queue& queue, std::span<Packet> room);

    /// Before packets leave, since a peak can only end there.
    void note_joint_peak(PortId outlet) {
        Outlet& out = outlets_[outlet];
        if ((out.occupied & (out.occupied - 1)) != 0) [[unlikely]] {
            std::uint64_t bytes = 0;
            for (PrioritySet rest = out.occupied; rest != 0; rest &= rest - 1) {
                bytes += queues_[outlet][std::countr_zero(rest)].bytes;
            }
            out.joint_peak_bytes = std::max(out.joint_peak_bytes, bytes);
        }
    }

    bool is_protected(Priority priority) const { return (lossless_ >> priority & 1) != 0; }

    /// The switch's own frames have no port to pause.
    bool is_lossless(Note note) const {
        return is_protected(note.priority()) && note.ingress() != gateway_port;
    }

    [[gnu::always_inline]] void push(PortId outlet, Queue& queue, Packet packet, std::uint32_t length,
                                     Note note) {
        const bool was_empty = queue.packets.empty();
        queue.packets.push_back(packet);
        queue.bytes += length;
        packet.set_note(note);
        if (was_empty) {
            outlets_[outlet].occupied |= 1U << note.priority();
            engine_.wake(outlet);
        }
    }

    [[gnu::always_inline]] void push_or_divert(PortId outlet, Queue& queue, Packet packet,
                                               std::uint32_t length, Note note) {
        if (watches_last_hop_ && outlet == note.egress() && !context_.ports[outlet].is_uplink &&
            note.ingress() != gateway_port && context_.ports[note.ingress()].is_uplink) {
            packet.set_note(note);
            landing_.push_back(packet);
        } else {
            push(outlet, queue, packet, length, note);
        }
    }

    [[gnu::noinline]] void publish_depth(Time now, PortId port);

    void wake_for_control(PortId outlet) {
        outlets_[outlet].has_control = true;
        engine_.wake(outlet);
    }

    [[gnu::noinline]] bool admit_and_pause(Note note, std::uint32_t length);
    [[gnu::pure]] Backlog backlog(PortId outlet, const Queue& queue) const;
    [[gnu::cold]] void refuse(PortId outlet, Packet packet, Note note);

    /// Sends from one queue into the front of `room`, and says how many.
    std::size_t serve(Time now, PortId outlet, Priority priority, std::span<Packet> room);
    [[gnu::noinline]] std::size_t transmit_messages(PortId link, std::span<Packet> room);
    [[gnu::noinline]] std::size_t transmit_pause(Time now, PortId port, std::span<Packet> room);

    /// For frames of one protected priority that leave a port, or a link.
    void discharge(Priority priority, std::span<const Packet> packets, bool leave_switch);
    void discharge(PortId ingress, Priority priority, Occupancy leaving, bool leave_switch);
    void purge(PortId outlet);
    PortSnapshot report(Time now, PortId port) const;

    Context& context_;
    Shard& engine_;
    PrioritySet lossless_;
    bool watches_last_hop_ = false;
    bool shares_depths_ = false;
    SharedBuffer buffer_;
    IngressAccounts accounts_;
    std::vector<Outlet> outlets_;
    std::vector<std::array<Queue, priority_count>> queues_;
    /// By port. Empty if all priorities are strict.
    std::vector<PriorityArbiter> arbiters_;
    std::vector<std::array<Congestion, priority_count>> congestion_;
    std::vector<FlowControl> flow_control_;
    EcnMarker marker_;
    CreditReturn credit_;
    /// By shard.
    std::vector<RingQueue<ShardMessage>> messages_;
    std::vector<Packet> landing_;
    /// By port: what its shard last published.
    std::vector<Depth> published_;
    std::size_t held_ = 0;
};

}  // namespace spindrift::switching
