#include "switch/forwarding/withdrawals.hpp"

#include <utility>

namespace spindrift::switching {
namespace {

/// A withdrawal is repeated, and lapses otherwise, so a notice that is lost does no lasting harm.
constexpr Duration refresh_interval = milliseconds(100);
constexpr Duration lifetime = refresh_interval * 3;
constexpr std::size_t max_prefixes = 4096;

}  // namespace

Withdrawals::Withdrawals(const Settings& settings, Context& context, Egress& egress, RouteTable& table)
    : context_(context), egress_(egress), table_(table), routes_(settings.routes) {}

void Withdrawals::set_routes(Time now, std::span<const Route> routes) {
    table_.set_routes(routes);
    routes_.assign(routes.begin(), routes.end());
    for (auto& [key, heard] : std::exchange(heard_, {})) {
        if (const auto route = find_route({key.first, key.second}); route && !routes_[*route].ports.empty()) {
            heard_[key] = {*route, std::move(heard.expiries)};
        }
    }
    if (!heard_.empty()) {
        reroute();
    }
    announce(now, false);
}

void Withdrawals::on_link(Time now, PortId port) {
    if (context_.ports[port].is_host) {
        return;
    }
    std::size_t forgotten = 0;
    for (auto& [key, heard] : heard_) {
        forgotten += heard.expiries.erase(port);
    }
    if (forgotten > 0) {
        reroute();
    }
    announce(now, context_.ports[port].is_up);
}

void Withdrawals::on_notice(Time now, PortId port, const wire::IpPrefix& prefix, bool is_reachable) {
    const Key key{prefix.address, prefix.length};
    const auto route = context_.ports[port].is_host ? std::nullopt : find_route(prefix);
    if (!route || std::ranges::count(routes_[*route].ports, port) == 0 ||
        (!heard_.contains(key) && (is_reachable || heard_.size() == max_prefixes))) {
        return;
    }
    Heard& heard = heard_[key];
    heard.route = *route;
    if (is_reachable ? heard.expiries.erase(port) > 0
                     : heard.expiries.insert_or_assign(port, now + lifetime).second) {
        reroute();
        announce(now, false);
    }
}

void Withdrawals::advance(Time now) {
    if (next_refresh_ > now) {
        return;
    }
    next_refresh_ = Time::never();
    std::size_t lapsed = 0;
    for (auto& [key, heard] : heard_) {
        lapsed += std::erase_if(heard.expiries, [&](const auto& expiry) { return expiry.second <= now; });
    }
    if (lapsed > 0) {
        reroute();
    }
    announce(now, true);
}

std::optional<std::size_t> Withdrawals::find_route(const wire::IpPrefix& prefix) const {
    std::optional<std::size_t> longest;
    for (std::size_t index = 0; index < routes_.size(); ++index) {
        const wire::IpPrefix& own = routes_[index].prefix;
        if (own.length <= prefix.length && routes_[index].covers(prefix.address) &&
            (!longest || own.length > routes_[*longest].prefix.length)) {
            longest = index;
        }
    }
    return longest;
}

void Withdrawals::reroute() {
    std::erase_if(heard_, [](const auto& entry) { return entry.second.expiries.empty(); });
    std::vector<RouteTable::Detour> detours;
    for (const auto& [key, heard] : heard_) {
        RouteTable::Detour& detour =
            detours.emplace_back(RouteTable::Detour{{key.first, key.second}, &routes_[heard.route]});
        for (const auto& [port, expiry] : heard.expiries) {
            detour.avoided.push_back(port);
        }
    }
    table_.set_routes(routes_, detours);
}

void Withdrawals::announce(Time now, bool repeats) {
    std::map<Key, std::vector<PortId>> lost;
    const auto is_lost = [&](const Route& route, const std::map<PortId, Time>& avoided) {
        const auto leads_on = [&](PortId port) {
            // There is no other way to a host, so its link is nobody else's business.
            return context_.ports[port].is_host || (context_.ports[port].is_up && !avoided.contains(port));
        };
        return !route.ports.empty() && std::ranges::none_of(route.ports, leads_on);
    };
    for (const Route& route : routes_) {
        for (std::uint32_t left = is_lost(route, {}) ? route.count : 0; left > 0; --left) {
            lost.emplace(Key{route.prefix_at(left - 1).address, route.prefix.length}, route.ports);
        }
    }
    for (const auto& [key, heard] : heard_) {
        if (is_lost(routes_[heard.route], heard.expiries)) {
            lost.emplace(key, routes_[heard.route].ports);
        }
    }
    for (const auto& [key, next_hops] : lost_) {
        if (!lost.contains(key)) {
            tell(key, true, {});
        }
    }
    for (const auto& [key, next_hops] : lost) {
        if (repeats || !lost_.contains(key)) {
            tell(key, false, next_hops);
        }
    }
    lost_ = std::move(lost);
    next_refresh_ =
        lost_.empty() && heard_.empty() ? Time::never() : std::min(next_refresh_, now + refresh_interval);
}

/// A next hop hears of no withdrawal, or two switches could keep each other's alive.
void Withdrawals::tell(const Key& prefix, bool is_reachable, std::span<const PortId> next_hops) {
    for (std::size_t index = 0; index < context_.ports.size(); ++index) {
        const auto id = static_cast<PortId>(index);
        const Port& port = context_.ports[id];
        if (port.shard != context_.shard || port.is_host || !port.is_up ||
            std::ranges::count(next_hops, id) > 0) {
            continue;
        }
        if (const Packet packet = context_.pool.allocate(sizeof(wire::RouteNotice))) {
            using wire::RouteNotice;
            wire::store(packet.data(),
                        RouteNotice{{RouteNotice::destination, port.mac, RouteNotice::ethertype},
                                    {prefix.first, prefix.second},
                                    static_cast<std::uint8_t>(is_reachable)});
            ++context_.counters.route_notices;
            egress_.send(packet, {gateway_port, id, control_priority});
        }
    }
}

}  // namespace spindrift::switching
