// The egress stage: eight queues for each port and for each link to another shard, and what guards them.
#pragma once

#include "common/core/hot_lines.hpp"
#include "common/core/port_sharer.hpp"
#include "common/net/priority_arbiter.hpp"
#include "common/net/shaper.hpp"
#include "switch/api/shard.hpp"
#include "switch/buffer/ecn_marker.hpp"
#include "switch/buffer/flow_control.hpp"
#include "switch/buffer/ingress_accounts.hpp"
#include "switch/queueing/context.hpp"
#include "switch/queueing/credit_return.hpp"
#include "switch/queueing/shard_message.hpp"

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
        if (is_lossless(note)) {
            if (!accounts_.admit(note.ingress(), note.priority(), {length, 1}) &&
                !admit_and_pause(note, length)) [[unlikely]] {
                refuse(outlet, packet, note);
                return;
            }
        } else if ((trimming_ && !make_room(outlet, packet, note)) || !admit_lossy(outlet, queue, length))
            [[unlikely]] {
            trim_or_refuse(outlet, packet, note);
            return;
        }
        push_or_divert(outlet, queue, packet, length, note.charged_on(context_.shard));
    }

    struct Outgoing {
        Packet packet;
        std::uint32_t length;
        PortId outlet;
        PortId port;
    };
    /// The same for several frames, which it charges together while the buffer has room for all.
    void enqueue(PortId ingress, Priority priority, std::span<const Outgoing> frames, std::uint64_t bytes);

    /// From now on, frames that come by an uplink and go down by a port of this shard stop in `landing`
    /// before their queue.
    /// Of a port's lanes, that is the `pair_lane`. If all who ask want only those with a path tag, the others
    /// stop only to keep their order.
    void watch_last_hop(bool only_tagged) {
        watches_last_hop_ = true;
        watches_untagged_ |= !only_tagged || context_.shard_count > 1;
    }
    bool watches_last_hop() const { return watches_last_hop_; }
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
    void refund(PortId ingress, Priority priority, std::uint32_t length) {
        refund(Note{ingress, no_port, priority}.charged_on(context_.shard), length);
    }
    /// For a packet that has been queued or has landed, by its note.
    void refund(Note note, std::uint32_t length);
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
        if (!context_.ports[port].is_here) {
            return published_[port].bytes;
        }
        std::uint64_t bytes = outlets_[port].rivals.weight;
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
        return time_for(port, queues_[port][priority].bytes + rival_bytes(port, priority));
    }
    /// At the line rate of any port, or at a nominal one.
    Duration time_for(PortId port, std::uint64_t bytes) const {
        return {static_cast<std::int64_t>(bytes * outlets_[port].ticks_per_kibibyte >> 10)};
    }
    /// Of any port.
    PrioritySet paused_by_peer(Time now, PortId port) {
        return context_.ports[port].is_here ? flow_control_[port].paused(now) : published_[port].paused;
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
    /// For any port.
    void set_speed(PortId port, Rate speed);

    /// A lane's weight is its backlog, so that the lanes of a port together behave as one queue.
    Claim claim(Time now, PortId port);
    void set_rivals(Time now, PortId port, Claim rivals);

    void set_thresholds(const Settings& settings);

    /// A packet with telemetry has come. From now on every shard keeps count, and writes to such packets.
    void start_stamping();
    bool is_stamping() const { return is_stamping_; }

    SharedBuffer& buffer() { return buffer_; }
    std::size_t queued_packets() const;
    std::size_t held_packets() const { return held_; }
    PortProbe probe(Time now, PortId port) const;
    PriorityProbe probe_priorities(Time now, PortId port) const;

    void list_hot(HotLines& hot) const;
    void list_waiting(PortId port, HotLines& hot) const;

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
        /// What waits at the port's other lanes.
        Claim rivals;
        /// Of the moments at which several queues held packets. Each queue has its own for the others.
        std::uint64_t joint_peak_bytes = 0;
    };

    struct Line {
        /// As configured, and as a fault has changed that.
        std::optional<Rate> rate;
        std::optional<Rate> rate_now;
        LinkProperties link;
        std::uint64_t trim_depth = 0;
        /// By how many bytes its trimmed headers are ahead of its data.
        std::uint64_t header_lead = 0;
        /// Spent sending, since stamping began.
        Duration busy;
    };

    struct Trimming {
        TrimSettings settings;
        /// That of the headers.
        Priority priority;
        Random random;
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

    std::uint16_t rank(PortId port, Priority priority) const {
        return arbiters_.empty() ? priority + 1 : arbiters_[port].rank(priority);
    }
    std::uint64_t rival_bytes(PortId port, Priority priority) const {
        const Claim rivals = outlets_[port].rivals;
        return rivals.weight != 0 && rivals.rank == rank(port, priority) ? rivals.weight : 0;
    }
    void follow_line(PortId port);
    void follow_thresholds(PortId port);
    void update_kmin(PortId port);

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
        if (watches_last_hop_ && (watches_untagged_ || note.has_tag() || !landing_.empty()) &&
            outlet == note.egress() && !context_.ports[outlet].is_uplink && note.ingress() != gateway_port &&
            context_.ports[note.ingress()].is_uplink) {
            packet.set_note(note);
            if (context_.ports[outlet].lane_count == 1 || !send_to_pair_lane(packet, note)) [[likely]] {
                landing_.push_back(packet);
            }
        } else {
            push(outlet, queue, packet, length, note);
        }
    }

    /// False if that is this shard's.
    [[gnu::noinline]] bool send_to_pair_lane(Packet packet, Note note);
    [[gnu::noinline]] void publish_depth(Time now, PortId port);

    void wake_for_control(PortId outlet) {
        outlets_[outlet].has_control = true;
        engine_.wake(outlet);
    }

    [[gnu::noinline]] bool admit_and_pause(Note note, std::uint32_t length);
    [[gnu::pure]] Backlog backlog(PortId outlet, const Queue& queue) const;
    [[gnu::cold]] void refuse(PortId outlet, Packet packet, Note note);
    [[gnu::always_inline]] bool admit_lossy(PortId outlet, const Queue& queue, std::uint32_t length) {
        return buffer_.admit(length, [&] { return backlog(outlet, queue); });
    }

    // In trimming.cpp.
    /// False if the packet is to be trimmed. It may trim the last in the queue instead.
    bool make_room(PortId outlet, Packet packet, Note note);
    [[gnu::noinline]] void trim_or_refuse(PortId outlet, Packet packet, Note note);

    /// In telemetry.cpp. The packets are leaving the port, and still count as queued.
    [[gnu::noinline]] void stamp(Time now, PortId port, std::span<const Packet> packets);

    /// Sends from one queue into the front of `room`, and says how many.
    std::size_t serve(Time now, PortId outlet, Priority priority, std::span<Packet> room);
    [[gnu::noinline]] std::size_t transmit_messages(PortId link, std::span<Packet> room);
    [[gnu::noinline]] std::size_t transmit_pause(Time now, PortId port, std::span<Packet> room);

    /// For frames of one protected priority that leave a port, or a link.
    void discharge(std::span<const Packet> packets, bool leave_switch);
    void discharge(Note note, Occupancy leaving, bool leave_switch);
    void purge(PortId outlet);
    PortSnapshot report(Time now, PortId port) const;

    Context& context_;
    Shard& engine_;
    PrioritySet lossless_;
    bool watches_last_hop_ = false;
    bool watches_untagged_ = false;
    bool shares_depths_ = false;
    bool is_stamping_ = false;
    /// Null if it is off.
    std::unique_ptr<Trimming> trimming_;
    SharedBuffer buffer_;
    IngressAccounts accounts_;
    std::vector<Outlet> outlets_;
    std::vector<std::array<Queue, priority_count>> queues_;
    /// By port. Empty if all priorities are strict.
    std::vector<PriorityArbiter> arbiters_;
    std::vector<std::array<Congestion, priority_count>> congestion_;
    std::vector<FlowControl> flow_control_;
    std::vector<Line> lines_;
    Duration shaper_slack_;
    EcnMarker marker_;
    CreditReturn credit_;
    /// By shard.
    std::vector<RingQueue<ShardMessage>> messages_;
    std::vector<Packet> landing_;
    /// By port: what its shard last published.
    std::vector<Depth> published_;
    std::size_t held_ = 0;
    /// Tells this switch's ports from others' in a telemetry's path.
    std::uint64_t salt_;
};

}  // namespace spindrift::switching
