// Builds, prunes and tears down groups as their control messages ask.
#pragma once

#include "switch/multicast/group_frames.hpp"
#include "switch/multicast/group_table.hpp"

namespace spindrift::switching::multicast {

/// It keeps no timer: hosts repeat what has had no answer, and any message may come twice.
class Registrar {
public:
    Registrar(const Settings& settings, Context& context, Router& router, Stations& stations,
              GroupTable& table, GroupFrames& frames);

    /// Whether a host may register a group there.
    bool is_group_address(const wire::IpAddress& address) const;

    /// `port` is where it came in. `group` is null if there is none at its address.
    void receive(const Cause& cause, PortId port, Group* group, const GroupMessage& message);

    /// Tells the source of a member that holds it up.
    void report(Time now, const Group& group, const Branch& member, wire::GroupReason reason);
    /// Tells the switch before this one to send no more.
    void prune(Time now, const Group& group, StationId link);

private:
    struct Request {
        const Cause& cause;
        PortId port;
        wire::IpAddress sender;
        const GroupMessage& message;
    };

    // These give `none`, or why they refuse.
    wire::GroupReason obey(const Request& request, Group* group);
    wire::GroupReason enrol(const Request& request, Group* group);
    wire::GroupReason extend(const Request& request, Group& group);
    wire::GroupReason remove(const Request& request, Group& group, StationId from);

    void tear_down(const Request& request, const Group& group, StationId from);
    void drop_branch(const Cause& cause, Group& group, StationId station);

    Context& context_;
    Router& router_;
    Stations& stations_;
    GroupTable& table_;
    GroupFrames& frames_;
    std::vector<wire::IpPrefix> prefixes_;
    /// The member that the latest refusal is about, if it is about one.
    std::vector<GroupMember> culprit_;
};

}  // namespace spindrift::switching::multicast
