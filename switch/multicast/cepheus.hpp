// Reliable multicast for ordinary RC queue pairs: takes a group's packets out of the pipeline, copies the
// requests and merges the feedback. docs/explanations/cepheus.md has the rules.
#pragma once

#include "switch/multicast/mender.hpp"
#include "switch/multicast/registrar.hpp"
#include "switch/multicast/turns.hpp"

namespace spindrift::switching::multicast {

class Cepheus {
public:
    Cepheus(const Settings& settings, const DriverLimits& limits, Context& context, Egress& egress,
            Router& router);
    Cepheus(const Cepheus&) = delete;
    Cepheus& operator=(const Cepheus&) = delete;
    ~Cepheus();

    bool has_groups() const { return !table_.empty(); }
    bool is_group(const wire::IpAddress& address) { return has_groups() && table_.find(address) != nullptr; }

    /// Deals with the packets that concern a group, and gives back the others. Without groups, none that is
    /// RoCEv2 does.
    std::span<Transit> screen(Time now, PortId ingress, std::span<Transit> transits);

    /// Takes a packet of `Note::Kind::for_group`.
    void receive_from_shard(Time now, Packet packet, Note note);
    /// Takes a `group_` message.
    void obey(Time now, const ShardMessage& message);

    void on_link_down(Time now, PortId port) { mender_.on_link_down(now, port); }

    /// Call it when frames have come or have left the buffer, and at the deadline.
    void resume(Time now) {
        if (!lines_.empty()) [[unlikely]] {
            serve_lines(now);
        }
    }

    Time next_deadline() const {
        return lines_.empty() ? Time::never() : std::ranges::min_element(lines_, {}, &Line::due)->due;
    }

    std::size_t held_packets() const;
    std::vector<Tables::Group> groups() const { return table_.list(); }
    void report(Counters& counters) const { table_.report(counters); }

private:
    /// A silent member is reported at this timeout of the source's, which has three retries left then.
    static constexpr std::uint32_t max_silences = 4;
    /// Longer than a sender waits before it resends.
    static constexpr Duration restart_gap = seconds(1);

    /// Requests of one port and priority that wait to be copied: for their group to come from another shard,
    /// for their sender's turn, or for earlier copies to leave. Headroom holds what arrives after a pause,
    /// but not its copies.
    struct Line {
        PortId ingress;
        Priority priority;
        bool has_asked = false;
        /// When the claim that it waits for is to be repeated.
        Time due = Time::never();
        Occupancy held;
        RingQueue<Packet> packets;
    };

    bool take(Time now, PortId ingress, const Transit& transit);
    void receive_request(Time now, PortId ingress, const Transit& transit, const GroupTable::Entry& entry);
    /// False if the request has to wait for its sender's turn, and is still the caller's.
    bool replicate(const Cause& cause, Group& group);
    void copy(const Cause& cause, Group& group, const Branch& from, const Group::Admission& admission);
    /// False if one of them is a link that is down.
    bool choose_branches(Time now, Group& group, const Group::Admission& admission, bool is_repair);
    /// Feedback or a control message, which came in by `port`.
    void check_way_to_turn(Time now, Group& group);
    void receive_other(const Cause& cause, PortId port);
    void receive_from_switch(const Cause& cause, PortId port, Group* group, const GroupMessage& message);
    void receive_feedback(const Cause& cause, PortId port, Group& group);
    void serve_lines(Time now);
    /// False if it has to wait.
    bool serve_front(Time now, Line& line);

    Context& context_;
    Egress& egress_;
    Stations stations_;
    GroupTable table_;
    GroupFrames frames_;
    Registrar registrar_;
    Turns turns_;
    Mender mender_;
    Duration cnp_window_;
    /// None is empty.
    std::vector<Line> lines_;
    /// Their queues' memory, to be used again.
    std::vector<RingQueue<Packet>> spare_queues_;
    std::vector<const Branch*> chosen_;
};

}  // namespace spindrift::switching::multicast
