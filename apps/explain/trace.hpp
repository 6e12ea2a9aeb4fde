// All that is seen of one message: what its two QPs were doing, and where its packets waited.
#pragma once

#include "apps/explain/completions.hpp"
#include "apps/explain/pause_log.hpp"

namespace spindrift::apps::explain {

/// A frame's way over a link, which a fault may have slowed or delayed.
struct Crossing {
    CableEnd port;
    /// What its bits take to leave at the link's own rate, and what they took beyond that.
    Duration sending;
    Duration slowed_by;
    Time due;
    Time arrived;

    Duration delay() const { return arrived - due - slowed_by; }
};

/// Of one packet.
struct Journey {
    Time left;
    std::vector<Stay> stays;
    /// Only those that took longer than they should.
    std::vector<Crossing> crossings;
    /// At a host, or at the switch that dropped it.
    Time arrived = Time::never();
    NodeId receiver = 0;
    /// Not so for a duplicate, or for what a switch sends in a host's name.
    bool is_from_host = true;
    /// The first of its stays that it left with a mark.
    std::optional<std::size_t> marked_in;
    std::optional<CableEnd> trimmed_at;
};

struct Loss {
    /// `lost` or `corrupted` on a link, `trimmed`, or a switch's reason for a drop.
    std::string_view kind;
    NodeId node = 0;
    /// That it left by, or was most likely to.
    std::optional<PortId> port;

    auto operator<=>(const Loss&) const = default;
};

/// The last frame that a host's port has begun to send.
struct PortUse {
    Time until;
    /// When it would have left at the link's own rate.
    Time slowed_from;
    std::uint32_t label = 0;
};

/// What one QP was doing, from moment to moment.
class Timeline {
public:
    enum class State : std::uint8_t {
        sending,
        resending,
        recovering,  ///< It sent nothing and then sent a packet again, or a hole kept its window full.
        idle,
        window,  ///< `rnic.window` is full.
        congestion_window,
        paced,
        // In these it could send, unless its port is paused.
        behind_own,  ///< The port sends something else of its workload.
        behind_others,
        held,    ///< The port is free.
        slowed,  ///< Its port is still busy with a frame, since the link is below its rate.
    };

    struct Segment {
        Time begin;
        State state = State::idle;
        Priority priority = 0;
        /// While a window is full: the longest of the packet that arrived last.
        Stay stay;
    };

    void on_sent(Time now, const PortUse& port, State state);
    /// What it has waited for since its last packet has not come.
    void give_up();
    /// `held` stands for any state in which it could send.
    void on_state(Segment segment, const PortUse& port, std::uint32_t label);

    /// When it last ceased to be idle before that.
    Time busy_since(Time time) const;
    const std::vector<Segment>& segments() const { return segments_; }

private:
    void push(const Segment& segment);
    void note_slow_port(Time now, const PortUse& port);

    std::vector<Segment> segments_{{}};
    Time sends_until_;
    /// The segments from here on follow its last packet.
    std::size_t since_sent_ = 0;
};

class Trace {
public:
    static constexpr std::size_t intervals = 200;

    /// At one port.
    struct Waits {
        Duration total;
        /// Empty for an interval in which none left.
        std::array<std::optional<Duration>, intervals> longest;

        void operator+=(const Waits& other) {
            total += other.total;
            std::ranges::transform(longest, other.longest, longest.begin(),
                                   [](auto one, auto another) { return std::max(one, another); });
        }
    };

    /// The worst that a link has done to its packets.
    struct LinkFault {
        double slowdown = 1;
        Duration delay;

        void operator+=(const LinkFault& other) {
            *this = {std::max(slowdown, other.slowdown), std::max(delay, other.delay)};
        }
    };

    /// It begins earlier by `history`, since a rate cut outlasts its cause.
    Trace(const Leg& message, Duration history) : leg(message), history_(history) {}

    Time begin() const;
    /// When its receiver had it, or its last one. Empty if its last packet never came.
    std::optional<Time> arrival() const { return is_whole_ ? std::optional{request->arrived} : std::nullopt; }
    bool is_between(NodeId from, NodeId to, wire::Qpn destination) const;

    // For the frames that `is_between` accepts.
    bool is_of_earlier_message(const wire::Frame& frame) const {
        return sequence_of(frame.bth().psn()) < leg.first;
    }
    void on_sent(Time now, const PortUse& port, NodeId from, const wire::Frame& frame);
    void on_delivered(NodeId at, const wire::Frame& frame, const Journey& journey);
    void on_lost(const Journey& journey, const Loss& loss);

    void sample(Time now, NodeId host, const rnic::QueuePair* qp, const PortUse& port);

    Leg leg;
    Timeline requester;
    Timeline responder;
    /// The packet after which the responder could give its answer, and the answer that completed the message.
    /// For a group, the last copy to arrive.
    std::optional<Journey> request;
    std::optional<Journey> answer;
    /// The packets that ended one of its requests, as they arrived, and the latest copy of its very last.
    std::vector<Journey> piece_ends;
    std::optional<Journey> last_packet;
    Time first_sent = Time::never();
    /// When the first ACK for all of it left.
    Time acknowledged = Time::never();

    /// How many packets of its data took each.
    std::map<std::vector<NodeId>, std::uint64_t> paths;
    /// Of its QP's packets in either direction.
    std::map<CableEnd, Waits> waits;
    std::map<CableEnd, LinkFault> link_faults;
    std::map<Loss, std::uint64_t> losses;
    /// Of its QP's data, while it lasted and before. A later switch cannot mark a packet again, so from the
    /// first mark on it counts where it waited longest.
    std::map<CableEnd, std::uint64_t> marks;
    std::map<CableEnd, std::uint64_t> earlier_marks;
    /// Its congestion control hears of each packet, and not of CNPs.
    bool has_receipts = false;
    /// The packets of data that arrived behind one that was sent later.
    std::uint64_t overtaken = 0;
    std::uint64_t cnps = 0;
    std::uint64_t naks = 0;
    std::uint64_t resends = 0;
    Duration timed_out;

private:
    Sequence sequence_of(wire::Psn psn) const { return near_ + (psn - wire::Psn{near_}); }
    bool is_own(Sequence packet) const { return packet >= leg.first && packet < leg.end; }
    bool lasts_at(Time time) const { return time >= leg.posted && time <= leg.completed; }
    bool covers_all(const wire::Frame& frame) const;
    void count_waits(const Journey& journey);
    void count_data(NodeId at, const Journey& journey, Sequence packet);

    Duration history_;
    /// Of the data that has arrived, when the last to leave did.
    Time latest_left_;
    Sequence near_ = leg.first;
    /// One past the newest request, and the newest READ response.
    Sequence requested_ = 0;
    Sequence responded_ = 0;
    bool is_answered_ = false;
    bool is_whole_ = false;
    bool is_retrying_ = false;
    Stay latest_stay_;
    std::optional<Duration> timed_out_before_;
};

}  // namespace spindrift::apps::explain
