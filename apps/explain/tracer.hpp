// The second repeat of a run follows every frame, and tells each trace of those that are its own.
#pragma once

#include <unordered_map>

#include "apps/explain/trace.hpp"
#include "common/net/packet_trace.hpp"

namespace spindrift::apps::explain {

/// The frames from one QP to another.
struct Conversation {
    NodeId from = 0;
    /// The same for a multicast group.
    NodeId to = 0;
    wire::Qpn destination = 0;
    std::uint32_t label = 0;

    auto operator<=>(const Conversation&) const = default;
};

/// The payload that others sent by each port.
using Rivals = std::map<std::pair<CableEnd, Conversation>, std::uint64_t>;

/// It needs a driver with one thread.
class Tracer final : public Watcher, private PacketTrace {
public:
    /// Rivals are counted for the `subjects`, which are some of the traces, and all cover the same time.
    Tracer(const Scene& scene, std::span<Trace> traces, std::span<const Trace> subjects);

    void on_arrival(Time now, CableEnd at, Packet packet) override;
    void on_departure(Time now, Time done, CableEnd from, Packet packet) override;
    void on_settled(Time now, NodeId node) override;

    /// Once the fabric has drained: what is still on a link was lost there.
    void finish();

    const PauseLog& pauses() const { return pauses_; }
    const Rivals& rivals() const { return rivals_; }

private:
    /// A frame keeps its buffer on its whole way. Another frame in that buffer shows that it was lost.
    struct Transit {
        Conversation conversation;
        wire::Psn psn;
        /// A copy's differs from its conversation's.
        wire::Qpn destination = 0;
        /// The port that it last left by, or came in by.
        CableEnd place;
        bool is_in_switch = false;
        Time arrived;
        /// Its latest.
        Crossing crossing;
        /// If a trace wants it.
        std::optional<Journey> journey;
    };

    // From the switches it wants only their reasons for drops.
    bool wants(PortId /*port*/, Packet /*packet*/) const override { return false; }
    std::string_view name_of(PortId /*port*/) const override { return {}; }
    Id begin(Time /*now*/, PortId /*port*/, Packet /*packet*/) override { return 0; }
    void note(Id /*id*/, std::string_view /*stage*/, std::string /*text*/) override {}
    void conclude(Id /*id*/, const Counts& /*counted*/, const Counts& /*dropped*/,
                  bool /*is_consumed*/) override {}
    void on_sent(Time /*now*/, PortId /*port*/, Packet /*packet*/, bool /*is_own*/) override {}
    void on_dropped(Packet packet, std::string_view reason, std::string_view help) override;

    /// Null unless it has been seen before.
    Transit* find(Packet packet, const wire::Frame& frame);
    /// Null unless a switch has made it from a packet that is on its way to a group.
    Transit* find_copy(NodeId node, Packet packet, const wire::Frame& frame);
    wire::IpAddress group_of(const wire::Frame& frame) const;
    std::optional<PortId> likely_exit(const Transit& transit, bool is_buffer_full);
    Transit& launch(Time now, CableEnd from, Packet packet, const wire::Frame& frame);
    void lose(Transit& transit, const Loss& loss);
    /// One that has ended in a switch without a drop was consumed there, as a filtered NAK is.
    void lose_on_link(Transit& transit);
    void tell_traces(const Conversation& conversation, auto tell);
    std::uint32_t label_of(Conversation conversation);
    /// False if no trace has begun.
    bool follow_time(Time now);

    const Scene& scene_;
    std::span<const Trace> subjects_;
    PriorityMap priorities_;
    /// The next to begin is the last.
    std::vector<Trace*> coming_;
    std::vector<Trace*> active_;
    bool has_begun_ = false;
    PauseLog pauses_;
    Rivals rivals_;
    std::unordered_map<const rte_mbuf*, Transit> transits_;
    /// The traced packets for a group that have come to each switch, by the group's address and their PSN.
    std::map<std::tuple<NodeId, wire::IpAddress, std::uint32_t>, Transit> originals_;
    NodeId latest_switch_ = 0;
    std::map<wire::IpAddress, Conversation> group_senders_;
    /// By conversations without their labels.
    std::map<Conversation, std::uint32_t> labels_;
    /// The ports by which a traced conversation has left a switch, the latest first.
    std::map<std::pair<NodeId, Conversation>, std::vector<PortId>> exits_;
    /// By host.
    std::vector<PortUse> ports_;
};

}  // namespace spindrift::apps::explain
