#include "switch/multicast/mender.hpp"

#include "common/core/random.hpp"

namespace spindrift::switching::multicast {
namespace {

using wire::GroupKind;

/// Each attempt gets this much longer than the one before, so one of them outlasts any round trip.
constexpr Duration patience = microseconds(200);
/// Routes may not know of a far failure yet. So a graft that is refused is tried at once along other paths.
constexpr std::uint32_t max_quick_attempts = 16;
/// After those, a member's requests no longer hold up its port.
constexpr std::uint32_t max_seizures = 8;

}  // namespace

void Mender::on_cut(Time now, Group& group) {
    if (now < group.mend_at && (group.is_mending || group.link_to_turn() != nullptr)) {
        return;
    }
    if (const Branch* towards_source = group.link_to_turn()) {
        group.mend_at = now + patience;
        frames_.tell_switch(now, towards_source->station, group, GroupKind::cut);
    } else {
        mend(now, group);
    }
}

void Mender::on_link_down(Time now, PortId port) {
    for (Group* group : table_.owned()) {
        const StationId link = stations_.find(Station::link(port));
        if (group->find(link) != nullptr && link != group->source && group->acknowledged < group->end) {
            on_cut(now, *group);
        }
    }
}

/// Only one member waits. Two on different shards would pass the group to and fro, out of the answers' reach.
Turns::Claim Mender::seize_for(Time now, Group& group, StationId member) {
    if (now >= group.mend_at) {
        group.claimant = member;
        mend(now, group);
    }
    if (group.attempts > max_seizures) {
        return Turns::Claim::unanswered;
    }
    return group.claimant == member ? Turns::Claim::pending : Turns::Claim::denied;
}

void Mender::on_claim_cut(Time now, Group& group) {
    const Branch* claimant = group.find(group.claimant);
    if (claimant != nullptr && !claimant->is_member()) {
        frames_.tell_switch(now, std::exchange(group.claimant, no_station), group, GroupKind::cut);
    } else if (claimant != nullptr && !group.far_members.empty() && group.is_between_messages()) {
        group.is_mending = true;
        group.attempts = 0;
        const StationId member = group.claimant;
        group.hand_over(no_station);
        group.claimant = member;
        mend(now, group);
    }
}

void Mender::mend(Time now, Group& group) {
    if (group.far_members.empty() && !group.is_mending) {
        return;
    }
    group.attempts = group.is_mending ? group.attempts + 1 : 1;
    group.mend_at = now + patience * group.attempts;
    // Of two switches that seize the turn at once, the one with the higher version wins.
    const auto step = static_cast<std::uint32_t>(group.is_seizing() ? mix(salt_ + group.version) % 8 : 0);
    leave_old_tree(now, group, group.version + 1 + step);
    std::vector<GroupMember> members;
    for (FarMember& member : group.far_members) {
        member.is_reached = false;
        members.push_back({member.address});
    }
    reach(now, group, members, group.acknowledged);
    // The last of them may have been removed meanwhile.
    if (members.empty()) {
        group.finish_mending();
    }
}

void Mender::leave_old_tree(Time now, Group& group, std::uint32_t version) {
    constexpr wire::Qpn other_qpns = 0xffffff - wire::group_qpn - 1;
    group.version = version;
    group.link_qpn = wire::group_qpn + 1 + version % other_qpns;
    group.is_mending = true;
    for (const Branch& branch : std::vector{group.branches}) {
        if (!branch.is_member()) {
            if (context_.ports[stations_[branch.station].port].is_up) {
                frames_.tell_switch(now, branch.station, group, GroupKind::release);
            }
            table_.remove_branch(group, branch.station);
        }
    }
}

bool Mender::reach(Time now, Group& group, std::span<const GroupMember> members, Sequence acknowledged) {
    const std::uint64_t draw = mix(mix(group.version) + group.root);
    std::map<StationId, std::vector<GroupMember>> shares;
    for (const GroupMember& member : members) {
        const std::optional<Station> station = stations_.towards(member.address, group, draw);
        StationId id = station ? stations_.find(*station) : no_station;
        if (station && station->is_link() && group.find(id) == nullptr && stations_.has_room(1)) {
            id = table_.add_branch(group, *station);
            group.find(id)->expected = acknowledged & Psn::mask;
        }
        if (group.find(id) == nullptr || id == group.source) {
            return false;
        }
        shares[station->is_link() ? id : group.source].push_back(member);
    }
    for (const auto& [station, share] : shares) {
        // The switches further on need what the source's has acknowledged, and this one may be ahead of that.
        const Sequence own = std::exchange(group.acknowledged, acknowledged);
        for (std::span rest{share}; !rest.empty() && group.find(station) != nullptr;) {
            const std::span part = rest.first(std::min(rest.size(), wire::max_graft_records));
            frames_.tell_switch(now, station, group,
                                station == group.source ? GroupKind::grafted : GroupKind::graft,
                                {part.begin(), part.end()});
            rest = rest.subspan(part.size());
        }
        group.acknowledged = own;
    }
    return true;
}

void Mender::on_graft(Time now, PortId port, Group* group, const GroupMessage& graft) {
    GroupMessage refusal = graft.with(GroupKind::cut);
    if (group != nullptr && group->token == graft.token) {
        refusal.tree.version.set(std::max(group->version, graft.tree.version.get()));
    }
    const Branch* sender =
        group != nullptr && group->token == graft.token ? group->find(group->source) : nullptr;
    if (sender != nullptr && sender->is_member() && !group->is_between_messages()) {
        frames_.tell_switch(now, port, refusal);
        if (graft.tree.version.get() > group->version) {
            group->version = graft.tree.version.get();
            mend(now, *group);
        }
        return;
    }
    group = join(now, port, group, graft);
    if (group == nullptr || !reach(now, *group, graft.members, graft.tree.acknowledged.get())) {
        frames_.tell_switch(now, port, refusal);
    }
}

Group* Mender::join(Time now, PortId port, Group* group, const GroupMessage& graft) {
    const wire::TreeRecord& tree = graft.tree;
    const Station upstream = Station::link(port);
    const bool is_known = group != nullptr && group->token == graft.token;
    if (is_known && group->version >= tree.version.get()) {
        const bool is_further_part = group->version == tree.version.get() && group->is_mending &&
                                     group->source != no_station && group->source == stations_.find(upstream);
        return is_further_part ? group : nullptr;
    }
    if (!stations_.has_room(1) || tree.acknowledged.get() > tree.end.get()) {
        return nullptr;
    }
    if (!is_known) {
        if (group != nullptr && !table_.gives_way(now, *group, tree.leader)) {
            return nullptr;
        }
        if (group != nullptr) {
            table_.restart(*group, graft.first_psn);
        } else if (group = table_.create(now, graft.group, graft.first_psn); group == nullptr) {
            return nullptr;
        }
        group->token = graft.token;
        group->leader = tree.leader;
        group->is_declared = tree.is_declared != 0;
        group->acknowledged = tree.acknowledged.get();
    }
    group->last_used = now;
    leave_old_tree(now, *group, tree.version.get());
    group->root = table_.add_branch(*group, upstream);
    group->hand_over(group->root);
    group->turn = tree.turn.get();
    if (tree.end.get() > group->end) {
        group->end = tree.end.get();
        group->is_mid_message = tree.is_mid_message != 0;
    }
    return group;
}

void Mender::receive(const Cause& cause, Group& group, StationId from, const GroupMessage& message) {
    const std::uint32_t version = message.tree.version.get();
    const Branch* towards_source = group.link_to_turn();
    if (message.kind == GroupKind::release) {
        if (version > group.version && std::ranges::none_of(group.branches, &Branch::is_member)) {
            table_.remove_branch(group, from);
            leave_old_tree(cause.now, group, version);
            table_.erase(group);
        }
    } else if (towards_source != nullptr) {
        if (towards_source->station != from) {
            frames_.tell(cause.now, towards_source->station, group.address, message);
        } else if (message.kind == GroupKind::cut) {
            on_claim_cut(cause.now, group);
        }
    } else if (message.kind == GroupKind::grafted) {
        if (group.is_mending && version == group.version) {
            on_grafted(cause, group, message.members);
        }
    } else if (!group.is_mending || version >= group.version) {
        group.version = std::max(group.version, version);
        // A seizure may have been refused for a sender's sake, and must not get in the way of its tree.
        if (!group.is_mending || (group.attempts < max_quick_attempts && !group.is_seizing())) {
            mend(cause.now, group);
        }
    }
}

void Mender::on_grafted(const Cause& cause, Group& group, std::span<const GroupMember> members) {
    for (FarMember& member : group.far_members) {
        member.is_reached |= std::ranges::count(members, member.address, &GroupMember::address) > 0;
    }
    if (std::ranges::all_of(group.far_members, &FarMember::is_reached)) {
        ++context_.counters.multicast_repairs;
        if (const std::optional<Answer> answer = group.finish_mending()) {
            frames_.answer(cause, group, *group.find(group.source), *answer);
        }
    }
}

}  // namespace spindrift::switching::multicast
