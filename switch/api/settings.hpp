// Everything that a switch is told before it starts. All of its shards are built from one `Settings`.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "common/core/engine.hpp"
#include "common/core/units.hpp"
#include "common/net/link.hpp"
#include "common/net/multicast_group.hpp"
#include "common/net/traffic_class.hpp"
#include "switch/api/balancers.hpp"

namespace spindrift::switching {

/// Stands for the gateway where a port is named: as a frame's ingress or egress, or as an interface.
inline constexpr PortId gateway_port = 0xffff;

using ShardId = std::uint16_t;

inline constexpr std::size_t max_ports = 16384;
inline constexpr std::size_t max_shards = 64;
inline constexpr std::size_t max_routes = 1U << 20;
inline constexpr std::uint32_t min_mtu = 68;
inline constexpr std::uint32_t max_mtu = 16384;
inline constexpr std::uint16_t max_vlan = 4094;
inline constexpr Rate min_rate{1000};

enum class PortRole : std::uint8_t { host, fabric };

/// What gives a tagged IP frame its priority.
enum class Trust : std::uint8_t { dscp, pcp };

struct PfcSettings {
    static constexpr double min_alpha = 0.001;
    static constexpr double max_alpha = 64;

    bool enabled = true;
    /// An ingress port and priority is paused when it holds more than this times the free shared buffer.
    double alpha = 1.0 / 16;
    /// See `Watchdog::of`.
    std::optional<Duration> watchdog;
};

struct EcnSettings {
    bool enabled = true;
    /// Without them, they follow each port's rate.
    std::optional<Bytes> kmin;
    std::optional<Bytes> kmax;
    double pmax = 0.2;
    /// The rate of the port that they are given for. Without it they apply to every port as they are.
    std::optional<Rate> at_rate;

    bool operator==(const EcnSettings&) const = default;
};

/// How the traffic with one DSCP is marked.
struct ClassEcn {
    std::uint8_t dscp = 0;
    EcnSettings ecn;
};

struct TrimSettings {
    bool enabled = false;
    /// As the thresholds of `EcnSettings`.
    std::optional<Bytes> depth;
    std::optional<Rate> at_rate;
};

struct PortSettings {
    std::string name;
    PortRole role = PortRole::host;
    /// The shard that runs its ingress stage and its egress queues.
    ShardId shard = 0;
    /// Its further lanes. Each has its own accounts and queues for it, and `shard` speaks for the port.
    std::vector<ShardId> more_shards;
    /// Without it the port is shaped only to a NIC's link.
    std::optional<Rate> rate;
    /// The most bytes behind the Ethernet header and a VLAN tag, in either direction.
    std::uint32_t mtu = 9000;
    /// Makes a bridged port an access port of this VLAN. Without it the port is a trunk of all VLANs.
    std::optional<std::uint16_t> vlan;
    /// The source of the routed frames that leave by it. The switch's by default, which it accepts too.
    std::optional<wire::MacAddress> mac;

    // Any of these makes the port a routed one.
    /// Its own addresses, whose subnets are reached through it.
    std::vector<wire::IpPrefix> addresses;
    /// The next hop of the routes that name this port, for both IP versions: given, or found from `peer`.
    std::optional<wire::MacAddress> peer_mac;
    std::optional<wire::IpAddress> peer;

    /// Its headroom follows from this and from `mtu`.
    LinkProperties link;
    /// Whether a fabric port leads away from the hosts. By default those of a switch that has host ports do.
    std::optional<bool> is_uplink;
    /// Its driver sends a frame that is a chain of mbufs, and changes none of them.
    bool takes_segments = false;
    /// Datagrams for a multicast address go from one routed port that has this to all others. They form a
    /// tree.
    bool floods_datagrams = false;

    std::optional<Rate> line_rate() const { return link.line_rate(rate); }

    std::size_t lane_count() const { return 1 + more_shards.size(); }
    bool is_on(ShardId other) const { return shard == other || std::ranges::count(more_shards, other) > 0; }

    /// Otherwise it is bridged.
    bool is_routed() const { return role == PortRole::fabric || peer_mac || peer || !addresses.empty(); }
};

struct Route {
    wire::IpPrefix prefix;
    /// Equal-cost paths, in the order of their path index. Each has a peer. With none the route discards.
    std::vector<PortId> ports;
    /// It stands for this many IPv4 prefixes of its length in a row. Unlike one shorter prefix, that keeps
    /// the racks apart for load balancers and withdrawals. No other route may straddle either end.
    std::uint32_t count = 1;

    wire::IpPrefix prefix_at(std::uint32_t index) const {
        if (index == 0) {
            return prefix;
        }
        const wire::Be32 address{prefix.address.v4().get() + (index << (32 - prefix.length))};
        return {wire::IpAddress::from_v4(address), prefix.length};
    }
    bool covers(const wire::IpAddress& address) const {
        return prefix_at(count - 1).contains(address) ||
               (prefix.address <= address && address < prefix_at(count - 1).address);
    }
    bool operator==(const Route&) const = default;
};

/// A host whose MAC is never asked for.
struct StaticNeighbour {
    /// In the subnet of a gateway address or of a routed port.
    wire::IpAddress address{};
    wire::MacAddress mac{};
    /// The bridged port that it is on. Without it the bridge floods until it has heard the host.
    std::optional<PortId> port;
};

/// The load balancer of the traffic with one DSCP.
struct ClassBalancer {
    std::uint8_t dscp = 0;
    std::string load_balancer;
};

/// What load balancers have to know of the fabric around the switch.
struct FabricSettings {
    /// From one ToR to another and back, without queues.
    std::optional<Duration> round_trip;
    /// The uplinks of a switch in the tier above the ToRs; 1 if that tier is the top.
    std::uint32_t fan_out = 1;
    std::uint32_t tors = 8;
    std::uint32_t max_flows = 1U << 18;

    /// The default is for processes that can lose their CPU for a while.
    Duration round_trip_or_default() const { return round_trip.value_or(microseconds(500)); }
};

struct CepheusSettings {
    static constexpr std::uint32_t most_groups = 1U << 16;

    /// Where hosts may register groups. The gateway answers ARP and solicitations for those that are given.
    std::vector<wire::IpPrefix> prefixes;
    /// With those that are declared.
    std::uint32_t max_groups = 4096;
    /// A registered group that has been silent this long gives way to a new one.
    Duration idle_timeout = seconds(60);
    /// Each branch's count of CNPs is halved this often.
    Duration cnp_window = microseconds(100);
};

/// A group that needs no registration. The members that are not below this switch only choose its ports.
struct DeclaredGroup : MulticastGroup {
    /// The fabric ports of its tree. By default, the first of each such member's route.
    std::vector<PortId> ports;
    /// `members` has one below every other switch that has any, so a new tree to those leaves nobody out.
    bool is_complete = false;
};

struct Settings {
    /// Salts the ECMP hash together with `mac`, so that no two tiers make the same choice. Seeds ECN too.
    std::uint64_t seed = 1;
    wire::MacAddress mac{{0x02, 0, 0, 0, 0x01, 0}};
    /// The router's addresses among the bridged ports.
    std::vector<wire::IpPrefix> gateways;
    std::string load_balancer = balancers().default_name();
    /// See `Withdrawals`. By default, if any traffic is sprayed.
    std::optional<bool> withdraws_routes;
    /// The most frame bytes that wait in the whole switch. `BufferPlan` has the default.
    std::optional<Bytes> buffer;
    PfcSettings pfc;
    EcnSettings ecn;
    TrimSettings trim;
    Trust trust = Trust::dscp;
    /// None, or one for each priority: see `PriorityArbiter`.
    std::vector<std::uint32_t> priority_weights;
    /// A station that has been silent this long is forgotten.
    Duration mac_ageing = seconds(300);
    std::uint32_t mac_table_size = 16384;

    /// A port's index is its `PortId`.
    std::vector<PortSettings> ports;
    std::vector<Route> routes;
    std::vector<StaticNeighbour> neighbours;
    std::vector<TrafficClass> classes;
    std::vector<ClassBalancer> class_balancers;
    std::vector<ClassEcn> class_ecn;
    scheme::Settings schemes;
    FabricSettings fabric;
    CepheusSettings cepheus;
    std::vector<DeclaredGroup> groups;

    /// A bit for each DSCP whose traffic this load balancer has.
    std::uint64_t dscps_of(std::string_view scheme) const {
        std::uint64_t dscps = load_balancer == scheme ? UINT64_MAX : 0;
        for (const ClassBalancer& each : class_balancers) {
            const std::uint64_t bit = std::uint64_t{1} << each.dscp;
            dscps = each.load_balancer == scheme ? dscps | bit : dscps & ~bit;
        }
        return dscps;
    }

    /// Whether a load balancer in use has this flag.
    bool any_balancer(bool BalancerKind::* flag) const {
        return balancers()[load_balancer].*flag ||
               std::ranges::any_of(class_balancers, [&](const ClassBalancer& each) {
                   return balancers()[each.load_balancer].*flag;
               });
    }

    std::size_t shard_count() const {
        std::size_t count = 1;
        for (const PortSettings& port : ports) {
            count = std::max<std::size_t>(count, port.shard + 1U);
            for (const ShardId shard : port.more_shards) {
                count = std::max<std::size_t>(count, shard + 1U);
            }
        }
        return count;
    }

    /// On every other shard, the pseudo port that leads to and from `shard`.
    PortId link_to(ShardId shard) const { return static_cast<PortId>(ports.size() + shard); }
};

}  // namespace spindrift::switching
