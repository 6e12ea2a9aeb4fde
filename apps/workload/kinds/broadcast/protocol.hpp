// What the parties to a broadcast tell each other, as CM private data. The root connects to every receiver,
// and one that gets its data from a relay connects to that before it answers.
#pragma once

#include "apps/traffic/protocol.hpp"

namespace spindrift::apps::workload::broadcast {

inline constexpr std::uint64_t service_id = wire::ip_service_id(18517);

/// Where a receiver's data comes from.
enum class Feed : std::uint8_t {
    root,
    relay,
    registered_group,
    declared_group,
    /// Marks a `Subscription`.
    subscription,
};

/// In the root's request.
struct Invitation {
    wire::Be32 signed_as = signature;
    Feed feed;
    Operation operation;
    std::uint8_t verify;
    /// It serves its subscribers one after the other, and not all at once.
    std::uint8_t takes_turns;
    /// It is at the end of a line of relays, and tells the root what it has.
    std::uint8_t reports;
    /// Also names the broadcast.
    wire::Be64 pattern_seed;
    wire::Be32 workload;
    wire::Be32 rank;
    wire::Be32 message_size;
    wire::Be32 slice_size;
    wire::Be32 window;
    wire::Be32 recorded_messages;
    /// The relay, or the declared group.
    wire::IpAddress source;
    // Its entry in that group.
    wire::Be32 psn;
    wire::Be32 qpn;
    wire::Be32 rkey;
    wire::Be64 va;
    ShareOffer share;
    wire::Be32 host_latency_ns;
};
static_assert(sizeof(Invitation) <= 92, "the private data of a request");

/// In a receiver's request to its relay.
struct Subscription {
    wire::Be32 signed_as = signature;
    Feed feed = Feed::subscription;
    wire::Be64 pattern_seed;
    wire::Be32 rank;
    wire::Be32 rkey;
    wire::Be64 address;
};

/// In the reply to the root.
struct Acceptance {
    wire::Be32 signed_as = signature;
    wire::Be32 rkey;
    wire::Be64 address;
    /// 0 if it cannot join the group.
    wire::Be32 group_qpn;
};

/// In a relay's disconnect request: the subscriber that it could not reach.
struct Complaint {
    wire::Be32 signed_as = signature;
    wire::IpAddress subscriber;
};

/// An immediate is the low bits of a count, which is near one that its receiver knows.
constexpr std::uint64_t count_near(std::uint64_t known, std::uint32_t immediate) {
    return known + static_cast<std::uint64_t>(
                       static_cast<std::int32_t>(immediate - static_cast<std::uint32_t>(known)));
}

}  // namespace spindrift::apps::workload::broadcast
