// The UDP messages by which hosts and switches keep a multicast group. docs/reference/wire-formats.md has the
// format.
#pragma once

#include <string_view>

#include "common/wire/address.hpp"

namespace spindrift::wire {

inline constexpr std::uint16_t group_port = 18517;

/// The number of every member's peer.
inline constexpr std::uint32_t group_qpn = 1;

enum class GroupKind : std::uint8_t {
    enrol = 1,  ///< Leader to group: the leader, and some of the other members.
    invite,     ///< Last switch to member: the leader, and that member.
    confirm,    ///< Member to leader: itself.
    refuse,     ///< To whoever asked: a reason, and the member that it concerns, if any.
    remove,     ///< Any member to group: the member that is to go.
    teardown,   ///< Leader to group.
    done,       ///< Switch to whoever asked for one of those two, with the same member.
    ended,      ///< Last switch to a member that is in the group no longer.
    report,     ///< Towards the source: a reason, and the member that holds it up.
    prune,      ///< To the next switch towards the source: no member is left here.
    // These go from one switch to the next, with a `TreeRecord`.
    claim,    ///< Towards the switch that has the turn: a member wants it.
    grant,    ///< Back: it has it.
    deny,     ///< Back: another is sending.
    cut,      ///< Towards the source: a link of the tree is down, or a graft can go no further.
    graft,    ///< From the source: some members, which the new tree has to reach.
    grafted,  ///< Back: those that it has reached.
    release,  ///< Along the old tree: there is a new one.
};

enum class GroupReason : std::uint8_t {
    none,
    malformed,
    table_full,
    address_in_use,
    conflict,
    no_route,
    has_begun,
    declared,
    not_a_member,
    not_expected,
    no_answer,
    silent,
    failed,
};

constexpr std::string_view explain(GroupReason reason) {
    constexpr auto texts = std::to_array<std::string_view>({
        "no reason was given",
        "the message is malformed",
        "a switch's group table is full (switch.cepheus.max_groups)",
        "the group's address is in use",
        "it contradicts what is registered, or the routes form no tree",
        "there is no route",
        "the group has carried data, and takes no new member",
        "the group is declared in a switch's config",
        "the sender has no right to ask for that",
        "the host expects no such group",
        "no answer came",
        "it has stopped acknowledging",
        "its QP has failed",
    });
    const auto index = static_cast<std::size_t>(reason);
    return index < texts.size() ? texts[index] : "the reason is not known to this version";
}

struct GroupHeader {
    /// Its last byte is the version.
    static constexpr Be32 signature{0x43455001};

    Be32 signed_as = signature;
    GroupKind kind;
    GroupReason reason;
    Be16 member_count;
    Be32 first_psn;
    /// The leader's name for this registration. It is 0 for a declared group.
    Be64 token;
    IpAddress group;
};
static_assert(sizeof(GroupHeader) == 36);

struct MemberRecord {
    IpAddress address;
    Be32 qpn;
    Be32 rkey;
    Be64 va;
};
static_assert(sizeof(MemberRecord) == 32);

/// Where a group stands at the sending switch. It comes between the header and the members.
struct TreeRecord {
    /// Counts the grants and the repairs.
    Be32 version;
    std::uint8_t is_declared;
    std::uint8_t is_mid_message;
    Be16 reserved;
    Be64 acknowledged;
    Be64 end;
    Be64 turn;
    IpAddress leader;
};
static_assert(sizeof(TreeRecord) == 48);

constexpr bool is_between_switches(GroupKind kind) {
    return kind >= GroupKind::claim && kind <= GroupKind::release;
}

// As many as fit the datagram that every IP link carries.
inline constexpr std::size_t max_member_records = 15;
inline constexpr std::size_t max_graft_records = 14;

}  // namespace spindrift::wire
