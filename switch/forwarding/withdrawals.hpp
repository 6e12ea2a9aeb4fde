// Tells the neighbours at once of each prefix that the switch can no longer reach, and steers round those
// that they cannot. Spraying puts every flow on a dead path, so it cannot wait for a routing protocol.
#pragma once

#include "common/wire/route_notice.hpp"
#include "switch/forwarding/route_table.hpp"
#include "switch/queueing/egress.hpp"

namespace spindrift::switching {

/// It only ever takes paths out of a route, and never the last, so it can make no loop and no black hole.
class Withdrawals {
public:
    Withdrawals(const Settings& settings, Context& context, Egress& egress, RouteTable& table);

    /// Throws as `RouteTable::set_routes` does.
    void set_routes(Time now, std::span<const Route> routes);
    /// For any port of the switch, once it has gone up or down.
    void on_link(Time now, PortId port);
    void on_notice(Time now, PortId port, const wire::IpPrefix& prefix, bool is_reachable);

    void advance(Time now);
    Time next_deadline() const { return next_refresh_; }

private:
    using Key = std::pair<wire::IpAddress, std::uint8_t>;

    /// What the neighbours have said of one prefix.
    struct Heard {
        /// The index of the longest route that covers it.
        std::size_t route = 0;
        std::map<PortId, Time> expiries;
    };

    std::optional<std::size_t> find_route(const wire::IpPrefix& prefix) const;
    /// Brings the table up to date with `heard_`.
    void reroute();
    /// Tells the neighbours what has changed, or all that stands.
    void announce(Time now, bool repeats);
    void tell(const Key& prefix, bool is_reachable, std::span<const PortId> next_hops);

    Context& context_;
    Egress& egress_;
    RouteTable& table_;
    std::vector<Route> routes_;
    std::map<Key, Heard> heard_;
    /// The prefixes that it has withdrawn, each with its route's ports.
    std::map<Key, std::vector<PortId>> lost_;
    Time next_refresh_ = Time::never();
};

}  // namespace spindrift::switching
