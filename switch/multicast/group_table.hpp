// The groups of a switch. Every shard knows them all, and one owns each: that of its source's port. So data
// is copied where it is charged, and only feedback and registrations have to find the owner.
#pragma once

#include "switch/multicast/stations.hpp"

namespace spindrift::switching::multicast {

class GroupTable {
public:
    /// It creates all groups, so that no two shards can create the same.
    static constexpr ShardId registrar_shard = 0;

    struct Entry {
        /// Null on every shard but the owner.
        std::unique_ptr<Group> group;
        /// Grows with each move, so that late news is told from fresh.
        std::uint64_t version = 0;
        /// A shard that has handed the group on passes on what is sent to it.
        ShardId owner = registrar_shard;
    };

    GroupTable(const Settings& settings, Context& context, Egress& egress, Stations& stations);

    bool empty() const { return entries_.empty(); }
    Entry* find(const wire::IpAddress& address) {
        const auto found = entries_.find(address);
        return found != entries_.end() ? &found->second : nullptr;
    }

    /// On the registrar's shard. Null if the table is full.
    Group* create(Time now, const wire::IpAddress& address, Psn first_psn);
    void erase(const Group& group);
    /// Leaves it as new.
    void restart(Group& group, Psn first_psn);
    bool is_idle(Time now, const Group& group) const {
        return !group.is_declared && now >= group.last_used + idle_timeout_;
    }

    /// A leader that has started again replaces its own group.
    bool gives_way(Time now, const Group& group, const wire::IpAddress& leader) const {
        return !group.is_declared && (group.leader == leader || is_idle(now, group));
    }

    /// A link has no `member`. The stations have room.
    StationId add_branch(Group& group, const Station& station, const GroupMember& member = {});
    std::optional<Answer> remove_branch(Group& group, StationId station);

    /// Asks the owner to hand the group over.
    void request(const wire::IpAddress& address, const Entry& entry);
    /// Takes a `group_` message. True if a request may have been settled.
    bool obey(Time now, const ShardMessage& message);

    /// Those that this shard owns, by address.
    std::vector<Group*> owned() const;
    std::vector<Tables::Group> list() const;
    void report(Counters& counters) const;

private:
    /// A branch on its way to another shard, whose stations have other numbers.
    struct Parcel {
        Branch branch;
        Station station;
    };

    void declare(const DeclaredGroup& declared);
    void erase_idle(Time now);
    void release_stations(const Group& group);
    void hand_over(Entry& entry, ShardId to);
    void take_over(std::span<const std::byte> bytes, std::uint64_t version);
    void publish(ShardMessage::Kind kind, const wire::IpAddress& address, std::uint64_t version);

    Context& context_;
    Egress& egress_;
    Stations& stations_;
    std::uint32_t max_groups_;
    Duration idle_timeout_;
    /// Nothing can be idle before it, so a flood of registrations does not scan a full table each time.
    Time next_sweep_;
    std::uint64_t created_ = 0;
    boost::unordered_flat_map<wire::IpAddress, Entry, AddressHash> entries_;
    /// By shard: the parts so far of the group that it is handing over.
    std::vector<std::vector<std::byte>> arriving_;
};

}  // namespace spindrift::switching::multicast
