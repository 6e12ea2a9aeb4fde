// A multicast group: an address, and the RC queue pairs whose peer it is.
#pragma once

#include <string>
#include <vector>

#include "common/wire/address.hpp"
#include "common/wire/transport.hpp"

namespace spindrift {

inline constexpr std::size_t max_group_members = 2048;

/// Where hosts may register groups, unless a switch is told otherwise.
inline constexpr std::string_view default_group_prefix = "198.19.0.0/16";

struct GroupMember {
    wire::IpAddress address{};
    wire::Qpn qpn = 0;
    /// A WRITE to the group lands at this plus the remote address that its sender gave.
    std::uint64_t va = 0;
    std::uint32_t rkey = 0;
};

struct MulticastGroup {
    std::string name;
    wire::IpAddress address{};
    /// The first PSN of every member, in both directions.
    std::uint32_t psn = 0;
    /// At least two, the senders among them. Their addresses differ, and are of the group's IP version.
    std::vector<GroupMember> members;
};

}  // namespace spindrift
