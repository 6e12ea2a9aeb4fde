#include "switch/multicast/registrar.hpp"

namespace spindrift::switching::multicast {
namespace {

using wire::GroupKind;
using wire::GroupReason;

GroupMessage message_about(const Group& group) {
    return {.group = group.address, .token = group.token, .first_psn = group.first_psn};
}

bool is_same(const Branch& branch, const GroupMember& member) {
    return branch.qpn == member.qpn && branch.base == member.va && branch.rkey == member.rkey;
}

}  // namespace

Registrar::Registrar(const Settings& settings, Context& context, Router& router, Stations& stations,
                     GroupTable& table, GroupFrames& frames)
    : context_(context),
      router_(router),
      stations_(stations),
      table_(table),
      frames_(frames),
      prefixes_(settings.cepheus.prefixes) {
    if (prefixes_.empty()) {
        prefixes_.push_back(*wire::IpPrefix::parse(default_group_prefix));
    }
}

bool Registrar::is_group_address(const wire::IpAddress& address) const {
    return std::ranges::any_of(prefixes_,
                               [&](const wire::IpPrefix& prefix) { return prefix.contains(address); });
}

void Registrar::receive(const Cause& cause, PortId port, Group* group, const GroupMessage& message) {
    const Request request{cause, port, cause.transit.frame.source(), message};
    culprit_.clear();
    const GroupReason reason = message.is_valid ? obey(request, group) : GroupReason::malformed;
    if (reason != GroupReason::none) {
        ++context_.counters.multicast_refusals;
        // Two switches must not refuse each other's refusals for ever.
        if (message.kind != GroupKind::refuse && !is_group_address(request.sender)) {
            frames_.reply(cause.now, request.sender, message.with(GroupKind::refuse, culprit_, reason));
        }
    }
}

GroupReason Registrar::obey(const Request& request, Group* group) {
    const GroupMessage& message = request.message;
    const Time now = request.cause.now;
    if (message.kind == GroupKind::enrol) {
        return enrol(request, group);
    }
    const bool is_change = message.kind == GroupKind::remove || message.kind == GroupKind::teardown;
    if (is_change && group != nullptr && group->is_declared) {
        culprit_ = message.members;
        return GroupReason::declared;
    }
    const bool is_known = group != nullptr && group->token == message.token;
    const StationId from = is_known ? stations_.sender(now, request.port, request.sender) : no_station;
    if (!is_known || group->find(from) == nullptr) {
        // What it asks for is so already, and the answer was lost.
        if (is_change &&
            (!is_known || (!message.members.empty() && message.members[0].address == request.sender))) {
            frames_.reply(now, request.sender, message.with(GroupKind::done, message.members));
            return GroupReason::none;
        }
        culprit_ = message.members;
        return GroupReason::not_a_member;
    }
    const bool is_from_link = stations_[from].is_link();
    if (message.kind == GroupKind::remove) {
        return remove(request, *group, from);
    }
    if (message.kind == GroupKind::teardown && request.sender == group->leader) {
        tear_down(request, *group, from);
    } else if (message.kind == GroupKind::prune && is_from_link) {
        frames_.tell(now, from, group->leader, message.with(GroupKind::teardown));
        drop_branch(request.cause, *group, from);
    } else if (message.kind != GroupKind::report || !is_from_link) {
        return GroupReason::not_a_member;
    } else if (group->source != no_station && group->source != from) {
        frames_.tell(now, group->source, group->address, message);
    }
    return GroupReason::none;
}

GroupReason Registrar::enrol(const Request& request, Group* group) {
    const GroupMessage& message = request.message;
    const GroupMember& leader = message.members.front();
    const Time now = request.cause.now;
    Station root = Station::link(request.port);
    if (context_.ports[request.port].is_host) {
        Group none{message.group, {}};
        root = stations_.towards(leader.address, none).value_or(root);
        if (root.is_link() || request.sender != leader.address || !stations_.is_at(now, root, request.port)) {
            return GroupReason::not_a_member;
        }
    }
    if (group != nullptr && !group->is_declared && group->token == message.token &&
        group->leader == leader.address) {
        const bool agrees = stations_.find(root) == group->root && group->root != no_station &&
                            group->first_psn == message.first_psn &&
                            (root.is_link() || is_same(*group->find(group->root), leader));
        return agrees ? extend(request, *group) : GroupReason::conflict;
    }
    // No group may hide a host.
    const bool is_taken =
        group != nullptr ? !table_.gives_way(now, *group, leader.address) : router_.knows_host(message.group);
    if (is_taken) {
        return GroupReason::address_in_use;
    }
    if (!stations_.has_room(message.members.size())) {
        return GroupReason::table_full;
    }
    if (group != nullptr) {
        table_.restart(*group, message.first_psn);
    } else if (group = table_.create(now, message.group, message.first_psn); group == nullptr) {
        return GroupReason::table_full;
    }
    group->token = message.token;
    group->leader = leader.address;
    group->root = table_.add_branch(*group, root, leader);
    const GroupReason reason = extend(request, *group);
    if (reason != GroupReason::none) {
        table_.erase(*group);
    }
    return reason;
}

GroupReason Registrar::extend(const Request& request, Group& group) {
    const GroupMessage& message = request.message;
    const Time now = request.cause.now;
    group.last_used = now;
    // By branch: the leader, and the members that it leads to.
    std::map<StationId, std::vector<GroupMember>> shares;
    for (const GroupMember& member : std::span{message.members}.subspan(1)) {
        culprit_ = {member};
        const std::optional<Station> station = stations_.towards(member.address, group);
        if (!station || (station->is_link() && stations_.find(*station) == group.root)) {
            return GroupReason::no_route;
        }
        const Branch* known = group.find(stations_.find(*station));
        if (known != nullptr && known->is_member() && !is_same(*known, member)) {
            return GroupReason::conflict;
        }
        if (known == nullptr && group.has_begun()) {
            return GroupReason::has_begun;
        }
        if (group.far_members.size() >= max_group_members ||
            (known == nullptr && (group.branches.size() >= max_group_members || !stations_.has_room(1)))) {
            return GroupReason::table_full;
        }
        if (station->is_link() && context_.ports[request.port].is_host &&
            std::ranges::count(group.far_members, member.address, &FarMember::address) == 0) {
            group.far_members.push_back({member.address});
        }
        shares.try_emplace(table_.add_branch(group, *station, member), 1, message.members.front())
            .first->second.push_back(member);
    }
    for (auto& [station, members] : shares) {
        const GroupKind kind = stations_[station].is_link() ? GroupKind::enrol : GroupKind::invite;
        frames_.tell(now, station, group.leader, message.with(kind, std::move(members)));
    }
    return GroupReason::none;
}

GroupReason Registrar::remove(const Request& request, Group& group, StationId from) {
    const GroupMessage& message = request.message;
    const Time now = request.cause.now;
    const std::optional<Station> station = stations_.towards(message.members.front().address, group);
    const StationId id = station ? stations_.find(*station) : no_station;
    const Branch* branch = group.find(id);
    std::erase_if(group.far_members,
                  [&](const FarMember& member) { return member.address == message.members.front().address; });
    // The leader's switch has to hear of it too, or a new tree would wait for that member.
    if (const Branch* root = group.find(group.root);
        root != nullptr && !root->is_member() && group.root != from && group.root != id) {
        frames_.tell(now, group.root, request.sender, message);
    }
    if (branch != nullptr && branch->is_member()) {
        frames_.tell(now, id, request.sender, message.with(GroupKind::ended));
        drop_branch(request.cause, group, id);
        if (group.branches.empty()) {
            table_.erase(group);
        }
    } else if (branch != nullptr && id != from) {
        frames_.tell(now, id, request.sender, message);
        return GroupReason::none;
    }
    frames_.reply(now, request.sender, message.with(GroupKind::done, message.members));
    return GroupReason::none;
}

void Registrar::tear_down(const Request& request, const Group& group, StationId from) {
    const GroupMessage& message = request.message;
    for (const Branch& branch : group.branches) {
        if (branch.is_member()) {
            const GroupKind kind = branch.station == from ? GroupKind::done : GroupKind::ended;
            frames_.tell(request.cause.now, branch.station, request.sender, message.with(kind));
        } else if (branch.station != from) {
            frames_.tell(request.cause.now, branch.station, request.sender, message);
        }
    }
    table_.erase(group);
}

void Registrar::drop_branch(const Cause& cause, Group& group, StationId station) {
    if (const std::optional<Answer> answer = table_.remove_branch(group, station)) {
        frames_.answer(cause, group, *group.find(group.source), *answer);
    }
    // A twig that is left keeps its entry until it is answered or idle, to say this again if it has to.
    if (group.branches.size() == 1 && !group.branches.front().is_member()) {
        prune(cause.now, group, group.branches.front().station);
    }
}

void Registrar::prune(Time now, const Group& group, StationId link) {
    frames_.tell(now, link, group.address, message_about(group).with(GroupKind::prune));
}

void Registrar::report(Time now, const Group& group, const Branch& member, GroupReason reason) {
    ++context_.counters.multicast_members_reported;
    const GroupMember named{stations_[member.station].address, member.qpn};
    frames_.tell(now, group.source, group.address,
                 message_about(group).with(GroupKind::report, {named}, reason));
}

}  // namespace spindrift::switching::multicast
