// Builds a group's tree anew when one of its links has failed. The sender's switch passes no data until the
// new tree has reached every member, and then has the sender go back. Members notice only a loss.
// A switch whose member cannot claim the turn across the failed link seizes it with a new tree. The switch
// that has the turn lets it only if its own sender is at rest, and else builds the tree itself.
#pragma once

#include "switch/multicast/group_frames.hpp"
#include "switch/multicast/group_table.hpp"
#include "switch/multicast/turns.hpp"

namespace spindrift::switching::multicast {

/// It keeps no timer: the sender's packets and resends bring the next attempt.
class Mender {
public:
    Mender(const Settings& settings, Context& context, Stations& stations, GroupTable& table,
           GroupFrames& frames)
        : salt_(settings.mac.word()),
          context_(context),
          stations_(stations),
          table_(table),
          frames_(frames) {}

    /// The group has packets for a link that is down, or its new tree is not whole yet.
    void on_cut(Time now, Group& group);
    void on_link_down(Time now, PortId port);

    /// As `Turns::claim_for`, while the group `is_seizing`. Ask again by its `mend_at`.
    Turns::Claim seize_for(Time now, Group& group, StationId member);
    /// The way to the turn is cut, and the group's claimant is waiting.
    void on_claim_cut(Time now, Group& group);

    /// `group` is null if there is none at its address.
    void on_graft(Time now, PortId port, Group* group, const GroupMessage& graft);
    /// Takes the other messages of a repair, from a link of the tree.
    void receive(const Cause& cause, Group& group, StationId from, const GroupMessage& message);

private:
    void mend(Time now, Group& group);
    /// Null if it cannot be in this tree.
    Group* join(Time now, PortId port, Group* group, const GroupMessage& graft);
    void leave_old_tree(Time now, Group& group, std::uint32_t version);
    /// False if one of them cannot be reached from here.
    bool reach(Time now, Group& group, std::span<const GroupMember> members, Sequence acknowledged);
    void on_grafted(const Cause& cause, Group& group, std::span<const GroupMember> members);

    std::uint64_t salt_;
    Context& context_;
    Stations& stations_;
    GroupTable& table_;
    GroupFrames& frames_;
};

}  // namespace spindrift::switching::multicast
