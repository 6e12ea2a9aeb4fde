// Where branches lead: to a host below this switch, or over a fabric port. All groups share one entry for
// each, which keeps a branch small.
#pragma once

#include "switch/balance/flow_table.hpp"
#include "switch/forwarding/router.hpp"
#include "switch/multicast/group.hpp"

namespace spindrift::switching::multicast {

struct Station {
    /// Unspecified for a link.
    wire::IpAddress address{};
    /// A port, or the gateway.
    PortId interface = no_port;
    /// Below the gateway it is not known until the host has been heard.
    PortId port = no_port;
    bool is_last_hop = false;

    static Station link(PortId port) { return {{}, port, port}; }
    bool is_link() const { return address.is_unspecified(); }
};

struct AddressHash {
    using is_avalanching = void;

    std::size_t operator()(const wire::IpAddress& address) const { return address_key(address); }
};

class Stations {
public:
    Stations(const Context& context, Router& router)
        : context_(context), router_(router), links_(context.ports.size(), no_station) {}

    /// The host itself if it is below this switch. Else a link among its route's: one that `group` has, or
    /// the one with the fewest groups, or any by `draw`. Empty if there is none.
    std::optional<Station> towards(const wire::IpAddress& host, Group& group,
                                   std::optional<std::uint64_t> draw = std::nullopt);

    /// `no_station` if no group has it.
    StationId find(const Station& station) const;
    /// The station that a packet comes from. `no_station` for a host that is not on the packet's port.
    StationId sender(Time now, PortId ingress, const wire::IpAddress& source);
    /// Whether the host is on that port.
    bool is_at(Time now, Station& host, PortId port);
    /// It asks for one that is not known.
    PortId port_of(Time now, Station& station) {
        return station.port != no_port ? station.port : station.port = router_.port_of(now, station.address);
    }

    Station& operator[](StationId id) { return entries_[id].station; }

    bool has_room(std::size_t more) const { return entries_.size() - free_.size() + more < no_station; }
    /// Counts one more branch to it. There is room.
    StationId take(const Station& station);
    void release(StationId id);

    std::size_t memory() const;

private:
    struct Entry {
        Station station;
        std::uint32_t branches = 0;
    };

    const Context& context_;
    Router& router_;
    std::vector<Entry> entries_;
    std::vector<StationId> free_;
    /// By port.
    std::vector<StationId> links_;
    boost::unordered_flat_map<wire::IpAddress, StationId, AddressHash> hosts_;
};

}  // namespace spindrift::switching::multicast
