// A multicast group's control messages, to and from their bytes.
#pragma once

#include <optional>
#include <span>

#include "common/net/multicast_group.hpp"
#include "common/wire/group_message.hpp"

namespace spindrift {

struct GroupMessage {
    wire::GroupKind kind{};
    wire::GroupReason reason{};
    wire::IpAddress group{};
    std::uint64_t token = 0;
    wire::Psn first_psn;
    /// At most `wire::max_member_records`.
    std::vector<GroupMember> members;
    /// False if its kind, its length or one of its members makes no sense. Then only its sender can be told.
    bool is_valid = true;
    /// Only for the kinds that go between switches.
    wire::TreeRecord tree{};

    /// Empty unless the bytes begin with a header of this version.
    static std::optional<GroupMessage> decode(std::span<const std::byte> bytes);
    std::vector<std::byte> encode() const;

    /// Another message about the same registration.
    GroupMessage with(wire::GroupKind new_kind, std::vector<GroupMember> new_members = {},
                      wire::GroupReason new_reason = {}) const {
        return {new_kind, new_reason, group, token, first_psn, std::move(new_members), true, tree};
    }
};

/// Whether they can be in one group at this address.
bool are_valid_members(const wire::IpAddress& group, std::span<const GroupMember> members);

}  // namespace spindrift
