#include "switch/config/config.hpp"

#include "common/net/priority_arbiter.hpp"
#include "switch/buffer/plan.hpp"

namespace spindrift::switching {
namespace {

using config::Section;

void describe_pfc(Section section, PfcSettings& pfc) {
    section.key("enabled", pfc.enabled,
                "Whether the switch sends pauses, and obeys them. Without it every priority is lossy.");
    section.when(pfc.enabled, "enabled = true", [&] {
        section.key("alpha", pfc.alpha,
                    "An ingress port and priority is paused when it holds more than this times the free "
                    "shared buffer.",
                    {.min = PfcSettings::min_alpha, .max = PfcSettings::max_alpha});
        section.key("watchdog", pfc.watchdog,
                    "A priority that stays paused for this long ignores pauses for as long again. \"0s\" "
                    "turns it off.",
                    {.unset = "100 ms, and more below 100 Gb/s"});
    });
}

void describe_ecn(Section section, EcnSettings& ecn) {
    section.key(
        "enabled", ecn.enabled,
        "Whether ECT packets are marked. A port with no rate marks only if `kmin` and `kmax` are given.");
    section.when(ecn.enabled, "enabled = true", [&] {
        section.key("kmin", ecn.kmin, "Marking starts above this queue depth.",
                    {.max = max_buffer,
                     .unset = "1KB for each Gb/s of the port, and at least 5KB; in a scenario, [what the "
                              "congestion control needs](../explanations/transports.md#defaults)"});
        section.key("kmax", ecn.kmax, "Above this queue depth every packet is marked.",
                    {.max = max_buffer, .unset = "4KB for each Gb/s of the port, and at least 20KB"});
        section.key("at_rate", ecn.at_rate,
                    "The given `kmin` and `kmax` are for a port of this rate, and scale with each port's.",
                    {.min = min_rate, .unset = "they apply to every port as they are"});
        section.key("pmax", ecn.pmax, "The share of packets that is marked at `kmax`.", {.min = 0, .max = 1});
    });
    if (ecn.kmin && ecn.kmax && *ecn.kmin > *ecn.kmax) {
        section.error("kmin", "expected at most kmax");
    }
}

void describe_trim(Section section, TrimSettings& trim) {
    section.key("enabled", trim.enabled,
                "Whether a packet that finds its lossy queue full goes on as a header, if its sender allows "
                "that. Other packets queue and drop as before.");
    section.when(trim.enabled, "enabled = true", [&] {
        section.key("depth", trim.depth, "The most bytes that such a queue holds.",
                    {.min = kibibytes(1),
                     .max = max_buffer,
                     .unset = "2KB for each Gb/s of the port, and at least 40KB; in a scenario, one BDP"});
        section.key("at_rate", trim.at_rate,
                    "The given `depth` is for a port of this rate, and scales with each port's.",
                    {.min = min_rate, .unset = "it applies to every port as it is"});
    });
}

void describe_fabric(Section section, FabricSettings& fabric) {
    section.key("round_trip", fabric.round_trip,
                "From one ToR to another and back, without queues. Timers that are \"scaled to the fabric\" "
                "grow with it beyond 10us, and as the fastest port falls below 100Gbps.",
                {.min = nanoseconds(1), .max = seconds(1), .unset = "500us"});
    section.key("fan_out", fabric.fan_out,
                "The uplinks of a switch in the tier above the ToRs; 1 if that tier is the top.",
                {.min = 1, .max = 4096});
    section.key("tors", fabric.tors, "The number of ToRs.", {.min = 1, .max = 65536});
    section.key("max_flows", fabric.max_flows, "The most flows that one lcore remembers. Others go by ECMP.",
                {.min = 0, .max = 1U << 24});
}

}  // namespace

static void describe(Section& section, Config::PortOptions& port) {
    section.key("segments", port.segments,
                "Whether multicast copies leave as chains of mbufs that share one payload. It can cost a NIC "
                "its vector path. A port with a capture, or a fault on its way out, gets whole frames.",
                {.unset = "true for memif, vhost, virtio-user, pcap, tap, af_packet and null devices"});
}

void describe(Section& root, Config& config) {
    root.table("switch", config.settings, "The switch as a whole.");
    root.tables("port", config.settings.ports, "A port of the switch.", max_ports);
    root.tables("port", config.port_options, {}, max_ports);
    root.tables("route", config.routes, "A route. The longest prefix that matches wins.");
    root.tables("neighbour", config.neighbours, "A host whose MAC is given, and never asked for.");
    root.tables("class", config.classes, {});
    root.tables("multicast", config.groups, group_help, CepheusSettings::most_groups);
}

void describe(Section& section, Settings& settings) {
    section.key("mac", settings.mac, "The router's MAC. It also salts the ECMP hash.");
    section.key("gateway", settings.gateways,
                "The router's addresses for the hosts on bridged ports, IPv4 or IPv6.", {.unset = "none"});
    describe_shared(section, settings);
}

void describe_shared(Section& section, Settings& settings) {
    section.key("load_balancer", settings.load_balancer, "How a route's ports share its traffic.",
                {.choices = balancers().names()});
    section.key("withdraw_routes", settings.withdraws_routes,
                "Whether a switch that loses its last path to a prefix tells its neighbours at once, and "
                "avoids the neighbours that tell it so.",
                {.unset = "true if any class is sprayed"});
    section.key(
        "buffer", settings.buffer, "The most frame bytes that wait in the switch, PFC headroom included.",
        {.min = kibibytes(1),
         .max = max_buffer,
         .unset = "9MiB for up to 24 ports of 100Gbps, scaled to the ports; 32MiB if none has a rate"});
    section.key(
        "trust", settings.trust,
        "What gives an IP frame with a VLAN tag its priority. An untagged one always goes by its DSCP.");
    section.key(
        "priority_weights", settings.priority_weights,
        "Eight weights, for priorities 0 to 7. Those with 0 are strict and go first, the highest before the "
        "others; the rest share what is left.",
        {.min = 0, .max = PriorityArbiter::max_weight, .unset = "all strict"});
    section.key("mac_ageing", settings.mac_ageing, "How long the bridge remembers a silent station.",
                {.min = milliseconds(1), .max = seconds(1'000'000)});
    section.key("mac_table_size", settings.mac_table_size, "The most stations that the bridge learns.",
                {.min = 1, .max = 1U << 24});
    describe_pfc(section.table("pfc", "Priority flow control for the lossless priorities."), settings.pfc);
    describe_ecn(section.table("ecn", "Marking by the depth of the egress queue."), settings.ecn);
    describe_trim(section.table("trim", "[Packet trimming](../explanations/transports.md#trimming)."),
                  settings.trim);
    describe_fabric(section.table("fabric",
                                  "The fabric around the switch, for the load balancers that move flows. A "
                                  "scenario takes all but `max_flows` from its topology."),
                    settings.fabric);
    section.table("cepheus", settings.cepheus, "Reliable multicast over RC queue pairs.");
    balancers().describe_tables(section, settings.schemes);
    if (!settings.priority_weights.empty() && settings.priority_weights.size() != priority_count) {
        section.error("priority_weights", "expected eight weights, one for each priority");
    }
}

void describe(Section& section, PortSettings& port) {
    section.key("role", port.role,
                "A fabric port is routed. A host port is bridged, unless it has an address or a peer.");
    section.key("rate", port.rate, "The line rate that the port is shaped to.",
                {.min = min_rate, .unset = "a NIC's link speed; a virtual device is not shaped"});
    section.key("mtu", port.mtu, "Ethernet's MTU. The default gives way to the device's most.",
                {.min = min_mtu, .max = max_mtu});
    section.key("delay", port.link.delay,
                "The link's delay, one way. It sizes PFC headroom, and delays nothing.", {.max = seconds(1)});
    section.key("vlan", port.vlan, "Makes a bridged port an untagged access port of this VLAN.",
                {.min = 1, .max = max_vlan, .unset = "a trunk of all VLANs"});
    section.key("mac", port.mac, "The source of the routed frames that leave by the port.",
                {.unset = "the switch's"});
    section.key("address", port.addresses, "A routed port's own addresses, IPv4 or IPv6.", {.unset = "none"});
    section.key("peer", port.peer, "The next hop, resolved by ARP or neighbour discovery.",
                {.unset = "none"});
    section.key("uplink", port.is_uplink,
                "Whether a fabric port leads away from the hosts. The middle tier of a fat-tree needs it.",
                {.unset = "true on a switch that has host ports"});
    section.key("peer_mac", port.peer_mac, "The next hop's MAC, in place of `peer`.", {.unset = "none"});
}

void describe(Section& section, Config::NamedRoute& route) {
    section.key("prefix", route.prefix, "The destinations, IPv4 or IPv6.", {.required = true});
    section.key("ports", route.ports, "Equal-cost ports. Their order is the path index.", {.required = true});
}

void describe(Section& section, Config::NamedNeighbour& neighbour) {
    section.key("address", neighbour.address, "In the subnet of a gateway or of a routed port.",
                {.required = true});
    section.key("mac", neighbour.mac, "Its MAC.", {.required = true});
    section.key("port", neighbour.port, "The port that it is on.",
                {.unset = "learnt, among untagged frames"});
}

void describe(Section& section, Config::ClassOptions& options) {
    section.key("load_balancer", options.load_balancer, "The load balancer of this class.",
                {.choices = balancers().names(), .unset = "the switch's"});
    if (section.is_set("ecn") && !options.ecn) {
        options.ecn.emplace();
    }
    EcnSettings absent;
    section.when(options.ecn.has_value(), "the table is there", [&] {
        describe_ecn(section.table("ecn", "Takes the place of all of `[switch.ecn]` for this class."),
                     options.ecn ? *options.ecn : absent);
    });
}

}  // namespace spindrift::switching
