// The frames that a switch sends for a group: copies, feedback, and control messages.
#pragma once

#include "common/net/group_message.hpp"
#include "switch/multicast/stations.hpp"

namespace spindrift::switching::multicast {

/// The packet that a frame is sent because of.
struct Cause {
    Time now;
    /// The port that the frame is charged to, or `gateway_port` for another shard's.
    PortId ingress;
    const Transit& transit;
};

class GroupFrames {
public:
    GroupFrames(Context& context, Egress& egress, Router& router, Stations& stations,
                const DriverLimits& limits)
        : context_(context),
          egress_(egress),
          router_(router),
          stations_(stations),
          max_sharing_(limits.spare_packets / mbufs_per_copy) {}

    /// Takes over the cause's packet, and sends it down these branches.
    void replicate(const Cause& cause, const Group& group, std::span<const Branch* const> branches,
                   Sequence sequence);

    void answer(const Cause& cause, const Group& group, const Branch& to, const Answer& answer,
                std::uint32_t msn = 0);
    void notify_congestion(const Cause& cause, const Group& group, const Branch& to);

    /// Along the tree, in the name of `origin`.
    void tell(Time now, StationId to, const wire::IpAddress& origin, const GroupMessage& message) {
        tell(now, stations_[to], origin, message);
    }
    /// To the next switch, with where the group stands.
    void tell_switch(Time now, StationId to, const Group& group, wire::GroupKind kind,
                     std::vector<GroupMember> members = {});
    void tell_switch(Time now, PortId port, const GroupMessage& message) {
        tell(now, Station::link(port), message.group, message);
    }
    /// By the routes.
    void reply(Time now, const wire::IpAddress& to, const GroupMessage& message);

private:
    /// Its headers, a handle on the payload, its ICRC, and at worst the original.
    static constexpr std::uint32_t mbufs_per_copy = 4;

    void tell(Time now, const Station& station, const wire::IpAddress& origin, const GroupMessage& message);
    bool can_share(Time now, Station& station);
    void send_feedback(const Cause& cause, const Group& group, const Branch& to, const wire::Bth& bth,
                       std::span<const std::byte> body);
    void send(Time now, PortId ingress, const Station& to, Packet packet, const wire::Frame& frame,
              Priority priority);

    Context& context_;
    Egress& egress_;
    Router& router_;
    Stations& stations_;
    /// With more packets than this in the buffer, the driver's spare mbufs might not last.
    std::uint32_t max_sharing_;
};

}  // namespace spindrift::switching::multicast
