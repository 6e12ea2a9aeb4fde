#include "switch/queueing/context.hpp"

#include "common/net/packet_trace.hpp"

namespace spindrift::switching {

Context::Context(const Settings& settings, ShardId own_shard, PacketPool& packet_pool)
    : ports(settings.ports.size()),
      pool(packet_pool),
      shard(own_shard),
      shard_count(static_cast<ShardId>(settings.shard_count())) {
    const bool has_hosts = std::ranges::count(settings.ports, PortRole::host, &PortSettings::role) > 0;
    for (std::size_t id = 0; id < ports.size(); ++id) {
        const PortSettings& port = settings.ports[id];
        ShardId nearest = shard;
        if (shard_count > 1) {
            std::vector<ShardId>& all = lanes.emplace_back(port.more_shards);
            all.insert(all.begin(), port.shard);
            nearest = port.is_on(shard) ? shard : all[shard % all.size()];
        }
        ports[id] = {.peer_mac = port.peer_mac.value_or(wire::MacAddress{}),
                     .mac = port.mac.value_or(settings.mac),
                     .max_length = static_cast<std::uint32_t>(port.mtu + sizeof(wire::EthernetHeader)),
                     .peer_check_at = port.peer_mac ? Time::never() : Time{},
                     .vlan = port.vlan.value_or(0),
                     .shard = port.shard,
                     .outlet = nearest == shard ? static_cast<PortId>(id) : link_to(nearest),
                     .is_routed = port.is_routed(),
                     .is_host = port.role == PortRole::host,
                     .is_uplink = port.role == PortRole::fabric && port.is_uplink.value_or(has_hosts),
                     .takes_segments = port.takes_segments,
                     .floods_datagrams = port.floods_datagrams,
                     .is_here = nearest == shard,
                     .lane_count = static_cast<std::uint8_t>(port.lane_count()),
                     .peer = port.peer.value_or(wire::IpAddress{})};
    }
}

void Context::trace_drop(Packet packet, DropReason reason) const {
    for (const CounterField<Drops>& field : Drops::fields()) {
        if (field.member == reason) {
            trace->on_dropped(packet, field.name, field.help);
        }
    }
}

}  // namespace spindrift::switching
