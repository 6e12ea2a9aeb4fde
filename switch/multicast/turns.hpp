// Whose turn it is to send. One switch has the turn, and every other knows the link that leads there. A
// member's switch fetches it before it copies anything, so two senders never reach different members first.
#pragma once

#include "switch/multicast/group_frames.hpp"

namespace spindrift::switching::multicast {

class Turns {
public:
    enum class Claim : std::uint8_t { pending, denied, unanswered };

    Turns(Context& context, GroupFrames& frames) : context_(context), frames_(frames) {}

    /// For a member whose request waits. While the claim is pending, ask again by the group's `claim_at`.
    Claim claim_for(Time now, Group& group, StationId member);

    /// Takes a claim, a grant or a denial from a link of the tree.
    void receive(Time now, Group& group, StationId from, const GroupMessage& message);

private:
    void on_claim(Time now, Group& group, StationId from, std::uint32_t version);
    void give(Time now, Group& group, StationId to);

    Context& context_;
    GroupFrames& frames_;
};

}  // namespace spindrift::switching::multicast
