#include "switch/forwarding/route_table.hpp"

#include "common/wire/icmp.hpp"
#include "switch/config/validate.hpp"

namespace spindrift::switching {

using wire::IpPrefix;

RouteTable::RouteTable(const Settings& settings, const std::vector<Port>& ports)
    : ports_(ports), has_peer_(ports_with_peer(settings)) {
    // A default route must not carry these: "this host", loopback, mapped IPv4, groups and link-local.
    for (const char* prefix : {"0.0.0.0/8", "127.0.0.0/8", "224.0.0.0/3", "::/80"}) {
        implied_.push_back({{*IpPrefix::parse(prefix), {}}, Action::discard});
    }
    for (const char* prefix : {"fe80::/10", "ff00::/8"}) {
        implied_.push_back({{*IpPrefix::parse(prefix), {}}, Action::link_scope});
    }
    for (const IpPrefix& gateway : settings.gateways) {
        add_address(gateway, gateway_port, Action::deliver);
    }
    for (std::size_t id = 0; id < settings.ports.size(); ++id) {
        const PortSettings& port = settings.ports[id];
        for (const IpPrefix& address : port.addresses) {
            add_address(address, static_cast<PortId>(id), port.peer_mac ? Action::forward : Action::deliver);
        }
    }
    set_routes(settings.routes);
}

void RouteTable::add_address(const IpPrefix& address, PortId interface, Action subnet_action) {
    if (!wire::is_link_local(address.address)) {
        const std::uint8_t host_length = address.address.is_v4() ? 32 : 128;
        implied_.push_back({{{address.network(), address.length}, {interface}}, subnet_action});
        implied_.push_back({{{address.address, host_length}, {}}, Action::local});
    }
}

void RouteTable::set_routes(std::span<const Route> routes, std::span<const Detour> detours) {
    throw_if(check_routes(routes, has_peer_));
    entries_.assign(1, {});
    paths_.clear();
    std::vector<PrefixTable<std::uint32_t>::Prefix> ipv4;
    std::vector<PrefixTable<__uint128_t>::Prefix> ipv6;
    const auto add = [&](const IpPrefix& prefix, std::uint32_t count, const Route& route, Action action,
                         const std::vector<PortId>& avoided) {
        const auto index = static_cast<std::uint32_t>(entries_.size());
        Entry& entry = entries_.emplace_back(Entry{action, route.prefix.length});
        if (entry.has_paths()) {
            entry.paths = &paths_.try_emplace({route.ports, avoided}, Paths{route.ports, {}}).first->second;
        }
        if (prefix.address.is_v4()) {
            ipv4.push_back({prefix.address.v4().get(), prefix.length, index, count});
        } else {
            ipv6.push_back({key_of(prefix.address), prefix.length, index});
        }
    };
    for (const Route& route : routes) {
        add(route.prefix, route.count, route, route.ports.empty() ? Action::discard : Action::forward, {});
    }
    for (const Detour& detour : detours) {
        add(detour.prefix, 1, *detour.route, Action::forward, detour.avoided);
    }
    for (const Implied& implied : implied_) {
        add(implied.route.prefix, 1, implied.route, implied.action, {});
    }
    for (auto& [ports, paths] : paths_) {
        find_live(paths, ports.second);
    }
    const auto nested = [&](std::uint32_t inner, std::uint32_t outer) { entries_[inner].outer = outer; };
    ipv4_ = {std::move(ipv4), nested};
    ipv6_ = {std::move(ipv6), nested};
}

void RouteTable::update_paths(PortId port) {
    for (auto& [ports, paths] : paths_) {
        if (std::ranges::count(paths.all, port) > 0) {
            find_live(paths, ports.second);
        }
    }
}

const RouteTable::Entry& RouteTable::match(const wire::IpAddress& destination) {
    return entries_[destination.is_v4() ? ipv4_.find(destination.v4().get())
                                        : ipv6_.find(key_of(destination))];
}

void RouteTable::list_hot(HotLines& hot) const {
    ipv4_.list_hot(hot);
    if (hot.add_elements(entries_)) {
        for (const auto& [ports, paths] : paths_) {
            hot.add(paths);
            hot.add_elements(paths.live);
            hot.add_elements(std::span{paths.all}.first(paths.all.size() > 1 ? paths.all.size() : 0));
        }
    }
}

void RouteTable::find_live(Paths& paths, std::span<const PortId> avoided) const {
    paths.live = paths.all;
    std::erase_if(paths.live, [&](PortId port) {
        return port != gateway_port && (!ports_[port].is_up || std::ranges::count(avoided, port) > 0);
    });
}

}  // namespace spindrift::switching
