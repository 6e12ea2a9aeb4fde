#include "switch/multicast/group_table.hpp"

namespace spindrift::switching::multicast {
namespace {

using Kind = ShardMessage::Kind;

template <typename T>
void append(std::vector<std::byte>& bytes, const T& value) {
    const auto more = std::as_bytes(std::span{&value, 1});
    bytes.insert(bytes.end(), more.begin(), more.end());
}

template <typename T>
T take_from(std::span<const std::byte>& bytes) {
    return wire::load<T>(std::exchange(bytes, bytes.subspan(sizeof(T))).data());
}

}  // namespace

GroupTable::GroupTable(const Settings& settings, Context& context, Egress& egress, Stations& stations)
    : context_(context),
      egress_(egress),
      stations_(stations),
      max_groups_(settings.cepheus.max_groups),
      idle_timeout_(settings.cepheus.idle_timeout),
      arriving_(context.shard_count) {
    for (const DeclaredGroup& declared : settings.groups) {
        if (entries_[declared.address].owner == context.shard) {
            declare(declared);
        }
    }
}

void GroupTable::declare(const DeclaredGroup& declared) {
    Group& group =
        *(entries_[declared.address].group = std::make_unique<Group>(declared.address, Psn{declared.psn}));
    group.is_declared = true;
    if (!stations_.has_room(declared.ports.size() + declared.members.size())) {
        throw std::invalid_argument{"the groups have more than 65,534 different members below one switch"};
    }
    for (const PortId port : declared.ports) {
        add_branch(group, Station::link(port));
    }
    for (const GroupMember& member : declared.members) {
        const std::optional<Station> station = stations_.towards(member.address, group);
        if (!station && declared.ports.empty()) {
            throw std::invalid_argument{"there is no route to the member " + to_string(member.address)};
        }
        if (station && (!station->is_link() || declared.ports.empty())) {
            add_branch(group, *station, member);
        }
        if (station && &member == &declared.members.front() &&
            group.find(stations_.find(*station)) != nullptr) {
            group.root = stations_.find(*station);
        }
        if (declared.is_complete && (!station || station->is_link())) {
            group.far_members.push_back({member.address});
        }
    }
}

Group* GroupTable::create(Time now, const wire::IpAddress& address, Psn first_psn) {
    if (entries_.size() >= max_groups_ && now >= next_sweep_) {
        next_sweep_ = now + idle_timeout_ / 8;
        egress_.tell_others({Kind::group_sweep});
        erase_idle(now);
    }
    if (entries_.size() >= max_groups_) {
        return nullptr;
    }
    Entry& entry = entries_[address] = {std::make_unique<Group>(address, first_psn), ++created_ << 40};
    publish(Kind::group_moved, address, entry.version);
    return entry.group.get();
}

std::vector<Group*> GroupTable::owned() const {
    std::vector<Group*> groups;
    for (const auto& [address, entry] : entries_) {
        if (entry.group) {
            groups.push_back(entry.group.get());
        }
    }
    std::ranges::sort(groups, {}, &Group::address);
    return groups;
}

void GroupTable::erase_idle(Time now) {
    for (const Group* group : owned()) {
        if (is_idle(now, *group)) {
            erase(*group);
        }
    }
}

void GroupTable::erase(const Group& group) {
    const wire::IpAddress address = group.address;
    release_stations(group);
    publish(Kind::group_gone, address, find(address)->version);
    entries_.erase(address);
}

void GroupTable::restart(Group& group, Psn first_psn) {
    release_stations(group);
    group = Group{group.address, first_psn};
}

void GroupTable::release_stations(const Group& group) {
    for (const Branch& branch : group.branches) {
        stations_.release(branch.station);
    }
}

StationId GroupTable::add_branch(Group& group, const Station& station, const GroupMember& member) {
    if (const StationId known = stations_.find(station); group.find(known) != nullptr) {
        return known;
    }
    Branch branch{};
    if (!station.is_link()) {
        branch = {.base = member.va, .rkey = member.rkey, .qpn = member.qpn & 0xffffff};
    }
    branch.station = stations_.take(station);
    group.add(branch);
    std::uint64_t& most = context_.counters.multicast_group_bytes;
    most = std::max<std::uint64_t>(most, group.memory() + sizeof(decltype(entries_)::value_type));
    return branch.station;
}

std::optional<Answer> GroupTable::remove_branch(Group& group, StationId station) {
    stations_.release(station);
    return group.remove(station);
}

void GroupTable::request(const wire::IpAddress& address, const Entry& entry) {
    egress_.tell(entry.owner, {Kind::group_wanted, context_.shard, {}, address, entry.version});
}

void GroupTable::publish(Kind kind, const wire::IpAddress& address, std::uint64_t version) {
    egress_.tell_others({kind, context_.shard, {}, address, version});
}

bool GroupTable::obey(Time now, const ShardMessage& message) {
    const ShardId shard = message.port;
    const std::uint64_t version = message.bytes;
    Entry* entry = find(message.address);
    switch (message.kind) {
        case Kind::group_wanted:
            if (shard == context_.shard) {
                return true;  // Its own request has come round.
            }
            if (entry == nullptr) {
                egress_.tell(shard, {Kind::group_gone, context_.shard, {}, message.address, version});
            } else if (entry->group) {
                hand_over(*entry, shard);
            } else {
                egress_.tell(entry->owner, message);
            }
            return false;
        case Kind::group_part:
            arriving_[shard].insert(arriving_[shard].end(), message.part.begin(), message.part.end());
            return false;
        case Kind::group_whole:
            take_over(arriving_[shard], version);
            arriving_[shard].clear();
            return true;
        case Kind::group_moved:
            if (entry == nullptr || (!entry->group && entry->version < version)) {
                entries_[message.address] = {nullptr, version, shard};
            }
            return false;
        case Kind::group_gone:
            if (entry != nullptr && !entry->group && entry->version <= version) {
                entries_.erase(message.address);
            }
            return true;
        default:
            erase_idle(now);
            return false;
    }
}

/// Messages overtake a link's frames, so the group is there before any packet that is passed on after it.
void GroupTable::hand_over(Entry& entry, ShardId to) {
    const std::unique_ptr<Group> group = std::move(entry.group);
    std::vector<std::byte> bytes;
    append<GroupState>(bytes, *group);
    append(bytes, group->branches.size());
    for (const Branch& branch : group->branches) {
        append(bytes, Parcel{branch, stations_[branch.station]});
    }
    append(bytes, group->far_members.size());
    for (const FarMember& member : group->far_members) {
        append(bytes, member);
    }
    release_stations(*group);
    ShardMessage message{Kind::group_part, context_.shard, {}, group->address, ++entry.version};
    for (std::span rest{bytes}; !rest.empty();) {
        const std::size_t length = std::min(rest.size(), message.part.size());
        std::ranges::copy(rest.first(length), message.part.begin());
        rest = rest.subspan(length);
        egress_.tell(to, message);
    }
    message.kind = Kind::group_whole;
    egress_.tell(entry.owner = to, message);
}

void GroupTable::take_over(std::span<const std::byte> bytes, std::uint64_t version) {
    const auto state = take_from<GroupState>(bytes);
    const auto count = take_from<std::size_t>(bytes);
    Group& group =
        *(entries_[state.address] = {std::make_unique<Group>(state), version, context_.shard}).group;
    if (!stations_.has_room(count)) {
        erase(group);
        return;
    }
    group.branches.reserve(count);
    group.source = group.root = group.claimant = group.most_congested = no_station;
    for (std::size_t index = 0; index < count; ++index) {
        auto [branch, station] = take_from<Parcel>(bytes);
        const StationId id = stations_.take(station);
        for (const auto role : {&GroupState::source, &GroupState::root, &GroupState::claimant}) {
            group.*role = branch.station == state.*role ? id : group.*role;
        }
        branch.station = id;
        group.branches.push_back(branch);
    }
    group.far_members.resize(take_from<std::size_t>(bytes));
    std::ranges::generate(group.far_members, [&] { return take_from<FarMember>(bytes); });
    std::ranges::sort(group.branches, {}, [](const Branch& branch) { return branch.station; });
    publish(Kind::group_moved, state.address, version);
}

std::vector<Tables::Group> GroupTable::list() const {
    std::vector<Tables::Group> all;
    for (const Group* each : owned()) {
        const Group& group = *each;
        Tables::Group& shown = all.emplace_back(
            Tables::Group{group.address, group.is_declared, {}, {}, group.end - group.acknowledged});
        for (const Branch& branch : group.branches) {
            if (branch.is_member()) {
                shown.members.emplace_back(stations_[branch.station].address, std::uint32_t{branch.qpn});
            } else {
                shown.links.push_back(stations_[branch.station].port);
            }
        }
    }
    return all;
}

void GroupTable::report(Counters& counters) const {
    counters.multicast_table_bytes =
        stations_.memory() + entries_.bucket_count() * (sizeof(decltype(entries_)::value_type) + 1);
    for (const auto& [address, entry] : entries_) {
        if (entry.group) {
            ++counters.multicast_groups;
            counters.multicast_table_bytes += entry.group->memory();
        }
    }
}

}  // namespace spindrift::switching::multicast
