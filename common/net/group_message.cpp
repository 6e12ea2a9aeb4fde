#include "common/net/group_message.hpp"

#include <algorithm>
#include <set>

namespace spindrift {
namespace {

using namespace wire;

bool has_its_members(const GroupMessage& message) {
    const std::size_t count = message.members.size();
    switch (message.kind) {
        case GroupKind::enrol:
            return count >= 2 && are_valid_members(message.group, message.members);
        case GroupKind::graft:
        case GroupKind::grafted:
            return count >= 1 && count <= max_graft_records;
        case GroupKind::invite:
            return count == 2;
        case GroupKind::confirm:
        case GroupKind::remove:
        case GroupKind::report:
            return count == 1;
        case GroupKind::refuse:
        case GroupKind::done:
            return count <= 1;
        case GroupKind::teardown:
        case GroupKind::ended:
        case GroupKind::prune:
        case GroupKind::claim:
        case GroupKind::grant:
        case GroupKind::deny:
        case GroupKind::cut:
        case GroupKind::release:
            return count == 0;
    }
    return false;
}

}  // namespace

bool are_valid_members(const IpAddress& group, std::span<const GroupMember> members) {
    std::set<IpAddress> taken{group};
    return members.size() <= max_group_members &&
           std::ranges::all_of(members, [&](const GroupMember& member) {
               const IpAddress& address = member.address;
               return member.qpn > group_qpn && member.qpn < 0xffffff && address.is_v4() == group.is_v4() &&
                      !address.is_multicast() && !address.is_unspecified() && taken.insert(address).second;
           });
}

std::optional<GroupMessage> GroupMessage::decode(std::span<const std::byte> bytes) {
    if (bytes.size() < sizeof(GroupHeader) || load<Be32>(bytes.data()) != GroupHeader::signature) {
        return std::nullopt;
    }
    const auto header = load<GroupHeader>(bytes.data());
    GroupMessage message{header.kind, header.reason, header.group, header.token.get(),
                         Psn{header.first_psn.get()}};
    const std::size_t count = header.member_count.get();
    bytes = bytes.subspan(sizeof header);
    const std::size_t tree_length = is_between_switches(header.kind) ? sizeof(TreeRecord) : 0;
    message.is_valid =
        count <= max_member_records && bytes.size() == tree_length + count * sizeof(MemberRecord);
    if (message.is_valid && tree_length > 0) {
        message.tree = load<TreeRecord>(bytes.data());
        bytes = bytes.subspan(tree_length);
    }
    for (; message.is_valid && !bytes.empty(); bytes = bytes.subspan(sizeof(MemberRecord))) {
        const auto record = load<MemberRecord>(bytes.data());
        message.members.push_back({record.address, record.qpn.get(), record.va.get(), record.rkey.get()});
    }
    message.is_valid = message.is_valid && header.first_psn.get() <= Psn::mask && has_its_members(message);
    return message;
}

std::vector<std::byte> GroupMessage::encode() const {
    const std::size_t tree_length = is_between_switches(kind) ? sizeof(TreeRecord) : 0;
    std::vector<std::byte> bytes(sizeof(GroupHeader) + tree_length + members.size() * sizeof(MemberRecord));
    store(bytes.data(), GroupHeader{.kind = kind,
                                    .reason = reason,
                                    .member_count = Be16{static_cast<std::uint16_t>(members.size())},
                                    .first_psn = Be32{first_psn.value()},
                                    .token = Be64{token},
                                    .group = group});
    if (tree_length > 0) {
        store(&bytes[sizeof(GroupHeader)], tree);
    }
    std::byte* next = bytes.data() + sizeof(GroupHeader) + tree_length;
    for (const GroupMember& member : members) {
        store(next, MemberRecord{member.address, Be32{member.qpn}, Be32{member.rkey}, Be64{member.va}});
        next += sizeof(MemberRecord);
    }
    return bytes;
}

}  // namespace spindrift
