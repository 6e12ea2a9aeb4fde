#include "switch/multicast/stations.hpp"

namespace spindrift::switching::multicast {

std::optional<Station> Stations::towards(const wire::IpAddress& host, Group& group,
                                         std::optional<std::uint64_t> draw) {
    const RouteTable::Entry& route = router_.routes().match(host);
    if (!route.has_paths()) {
        return std::nullopt;
    }
    const bool is_last_hop = route.action == RouteTable::Action::deliver;
    if (const PortId first = route.paths->all.front();
        first == gateway_port || context_.ports[first].is_host) {
        return Station{host, first, first == gateway_port ? no_port : first, is_last_hop};
    }
    for (const PortId port : route.paths->all) {
        if (group.find(links_[port]) != nullptr) {
            return Station::link(port);
        }
    }
    if (is_last_hop || route.paths->live.empty()) {
        return std::nullopt;
    }
    if (draw) {
        return Station::link(route.paths->live[*draw % route.paths->live.size()]);
    }
    // A declared group's switches choose apart from each other, and agree only if all take the first.
    return Station::link(std::ranges::min(route.paths->live, {}, [&](PortId port) {
        return links_[port] == no_station || group.is_declared ? 0 : entries_[links_[port]].branches;
    }));
}

StationId Stations::find(const Station& station) const {
    if (station.is_link()) {
        return links_[station.port];
    }
    const auto found = hosts_.find(station.address);
    return found != hosts_.end() ? found->second : no_station;
}

StationId Stations::sender(Time now, PortId ingress, const wire::IpAddress& source) {
    if (!context_.ports[ingress].is_host) {
        return links_[ingress];
    }
    const auto found = hosts_.find(source);
    return found != hosts_.end() && is_at(now, (*this)[found->second], ingress) ? found->second : no_station;
}

bool Stations::is_at(Time now, Station& host, PortId port) {
    if (host.port != port && host.interface == gateway_port) [[unlikely]] {
        host.port = router_.port_of(now, host.address);
    }
    return host.port == port;
}

StationId Stations::take(const Station& station) {
    StationId id = find(station);
    if (id == no_station) {
        if (free_.empty()) {
            free_.push_back(static_cast<StationId>(entries_.size()));
            entries_.emplace_back();
        }
        id = free_.back();
        free_.pop_back();
        (station.is_link() ? links_[station.port] : hosts_[station.address]) = id;
    }
    entries_[id] = {station, entries_[id].branches + 1};
    return id;
}

void Stations::release(StationId id) {
    Entry& entry = entries_[id];
    if (--entry.branches > 0) {
        return;
    }
    if (entry.station.is_link()) {
        links_[entry.station.port] = no_station;
    } else {
        hosts_.erase(entry.station.address);
    }
    free_.push_back(id);
}

std::size_t Stations::memory() const {
    return entries_.capacity() * sizeof(Entry) + free_.capacity() * sizeof(StationId) +
           hosts_.bucket_count() * (sizeof(decltype(hosts_)::value_type) + 1);
}

}  // namespace spindrift::switching::multicast
