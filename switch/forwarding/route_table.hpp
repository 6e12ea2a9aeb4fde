// What to do with each IPv4 and IPv6 destination: the routes, and what the switch's own addresses imply.
#pragma once

#include <map>

#include "switch/forwarding/prefix_table.hpp"
#include "switch/forwarding/transit.hpp"
#include "switch/queueing/context.hpp"

namespace spindrift::switching {

class RouteTable {
public:
    enum class Action : std::uint8_t {
        forward,     ///< To the peer of one of its paths.
        deliver,     ///< To the destination itself, in a subnet of ours.
        local,       ///< An address of the switch.
        link_scope,  ///< Never routed, but it may be for the interface that it came in by.
        discard,
    };

    struct Entry {
        Action action = Action::discard;
        std::uint8_t length = 0;
        /// The next shorter match, which takes over while no path is live.
        std::uint32_t outer = 0;
        const Paths* paths = nullptr;

        bool has_paths() const { return action <= Action::deliver; }
    };

    /// A part of a route's prefix, or all of it, that keeps off some of its ports while any other is up.
    struct Detour {
        wire::IpPrefix prefix;
        const Route* route = nullptr;
        std::vector<PortId> avoided;
    };

    RouteTable(const Settings& settings, const std::vector<Port>& ports);

    /// Throws `std::invalid_argument`, and then changes nothing.
    void set_routes(std::span<const Route> routes, std::span<const Detour> detours = {});

    /// Call it when `port` has gone up or down.
    void update_paths(PortId port);

    /// If the entry has paths, one is live.
    [[gnu::always_inline]] const Entry& find(const wire::Frame& frame) {
        const Entry* entry = &entries_[frame.is_ipv4() ? ipv4_.find(frame.ipv4().destination.get())
                                                       : ipv6_.find(key_of(frame.ipv6().destination))];
        while (entry->has_paths() && entry->paths->live.empty()) [[unlikely]] {
            entry = &entries_[entry->outer];
        }
        return *entry;
    }

    /// The addresses that share the entry of the latest IPv4 look-up.
    PrefixTable<std::uint32_t>::Range last_ipv4_range() const { return ipv4_.last_match(); }

    /// The longest, even if none of its paths is live.
    const Entry& match(const wire::IpAddress& destination);
    /// Of the longest match, even if none of them is live. Null if that has none.
    const Paths* paths_to(const wire::IpAddress& destination) { return match(destination).paths; }
    std::uint8_t length_to(const wire::IpAddress& destination) { return match(destination).length; }

    void list_hot(HotLines& hot) const;

private:
    struct Implied {
        Route route;
        Action action;
    };

    static __uint128_t key_of(const wire::IpAddress& address) {
        return __uint128_t{wire::swap_bytes(address.word(0))} << 64 | wire::swap_bytes(address.word(1));
    }

    void add_address(const wire::IpPrefix& address, PortId interface, Action subnet_action);
    void find_live(Paths& paths, std::span<const PortId> avoided) const;

    const std::vector<Port>& ports_;
    std::vector<bool> has_peer_;
    std::vector<Implied> implied_;

    PrefixTable<std::uint32_t> ipv4_;
    PrefixTable<__uint128_t> ipv6_;
    std::vector<Entry> entries_;
    /// By their ports, and those of them that are avoided.
    std::map<std::pair<std::vector<PortId>, std::vector<PortId>>, Paths> paths_;
};

}  // namespace spindrift::switching
