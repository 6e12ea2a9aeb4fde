// All that is seen of one message: what its two QPs were doing, and where its packets waited.
#pragma once

#include "apps/explain/completions.hpp"
#include "apps/explain/pause_log.hpp"

namespace spindrift::apps::explain {

/// Of one packet.
struct Journey {
    Time left;
    std::vector<Stay> stays;
    Time arrived = Time::never();
    std::optional<CableEnd> marked_at;
    std::optional<CableEnd> trimmed_at;
};

/// The last frame that a host's port has begun to send.
struct PortUse {
    Time until;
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
        held,  ///< The port is free.
    };

    struct Segment {
        Time begin;
        State state = State::idle;
        Priority priority = 0;
        /// While a window is full: the longest of the packet that arrived last.
        Stay stay;
    };

    void on_sent(Time now, Time done, State state);
    /// `held` stands for any state in which it could send.
    void on_state(Segment segment, const PortUse& port, std::uint32_t label);

    const std::vector<Segment>& segments() const { return segments_; }

private:
    void push(const Segment& segment);

    std::vector<Segment> segments_{{}};
    Time sends_until_;
    /// The segments from here on follow its last packet.
    std::size_t since_sent_ = 0;
};

class Trace {
public:
    static constexpr std::size_t intervals = 200;

    enum class Loss : std::uint8_t { on_link, in_switch, trimmed };

    /// Of the message's own data, at one port.
    struct Waits {
        Duration total;
        std::array<Duration, intervals> longest{};
    };

    /// One that `is_detailed` also has the figures below, and begins earlier, since a rate cut outlasts its
    /// cause.
    Trace(const Leg& message, bool is_detailed) : leg(message), is_detailed_(is_detailed) {}

    Time begin() const;
    bool is_between(NodeId from, NodeId to, wire::Qpn destination) const;

    // For the frames that `is_between` accepts.
    void on_sent(Time now, Time done, NodeId from, const wire::Frame& frame);
    void on_delivered(NodeId at, const wire::Frame& frame, const Journey& journey);
    void on_lost(const Journey& journey, Loss loss, CableEnd place);

    void sample(Time now, NodeId host, const rnic::QueuePair* qp, const PortUse& port);

    Leg leg;
    Timeline requester;
    Timeline responder;
    /// The packet after which the responder could give its answer, and the answer that completed the message.
    std::optional<Journey> request;
    std::optional<Journey> answer;
    /// When the first ACK for all of it left.
    Time acknowledged = Time::never();

    /// How many packets of its data took each.
    std::map<std::vector<NodeId>, std::uint64_t> paths;
    std::map<CableEnd, Waits> waits;
    /// Of its QP's data, while it lasted and before.
    std::map<CableEnd, std::uint64_t> marks;
    std::map<CableEnd, std::uint64_t> earlier_marks;
    /// In either direction. `in_switch` has the port that they came in by.
    std::map<std::pair<Loss, CableEnd>, std::uint64_t> losses;
    std::uint64_t cnps = 0;
    std::uint64_t naks = 0;
    std::uint64_t resends = 0;
    Duration timed_out;

private:
    Sequence sequence_of(wire::Psn psn) const { return near_ + (psn - wire::Psn{near_}); }
    bool is_own(Sequence packet) const { return packet >= leg.first && packet < leg.end; }
    bool lasts_at(Time time) const { return time >= leg.posted && time <= leg.completed; }
    bool covers_all(const wire::Frame& frame) const;
    void count_data(const Journey& journey, Sequence packet);

    bool is_detailed_;
    Sequence near_ = leg.first;
    /// One past the newest request, and the newest READ response.
    Sequence requested_ = 0;
    Sequence responded_ = 0;
    bool is_answered_ = false;
    Stay latest_stay_;
    std::optional<Duration> timed_out_before_;
};

}  // namespace spindrift::apps::explain
