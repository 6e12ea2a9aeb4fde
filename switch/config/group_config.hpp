// The keys of `[multicast.NAME]` and `[switch.cepheus]`, which switches, RNICs and scenarios share.
#pragma once

#include "common/config/document.hpp"
#include "switch/api/settings.hpp"

namespace spindrift {

void describe(config::Section& section, GroupMember& member);

namespace switching {

inline constexpr std::string_view group_help = "A multicast group that needs no registration.";
inline constexpr std::string_view members_help = "Its queue pairs, the senders' among them.";

/// A group as a daemon's file spells it.
struct GroupConfig : MulticastGroup {
    std::vector<std::string> ports;
    bool is_complete = false;
};

void describe(config::Section& section, GroupConfig& group);
void describe(config::Section& section, CepheusSettings& cepheus);

/// A group's keys but `members` and `ports`.
void describe_identity(config::Section& section, MulticastGroup& group);

/// A member's keys but `address`.
void describe_queue_pair(config::Section& section, GroupMember& member);

// These throw `config::Error`.

/// `check_groups`, for a file that is not a switch's.
void check_declared(std::span<const MulticastGroup> groups, const config::Document& document);

/// For a member that is an RNIC of ours.
void check_own_member(const MulticastGroup& group, const GroupMember& member,
                      const config::Document& document);

/// In the groups that have no `ports`.
void check_routes_to_members(const Settings& settings, const config::Document& document);

}  // namespace switching
}  // namespace spindrift
