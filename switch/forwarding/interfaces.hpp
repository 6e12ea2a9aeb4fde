// The switch as an IP host: the gateway, and the routed ports that have an address or a peer to find.
#pragma once

#include "common/core/timer_queue.hpp"
#include "common/net/ip_interface.hpp"
#include "switch/forwarding/bridge.hpp"
#include "switch/forwarding/next_hops.hpp"

namespace spindrift::switching {

/// A routed port's interface belongs to the port's shard, and the gateway to that of the first bridged port.
class Interfaces {
public:
    /// Hears the `neighbour_` messages that this shard's interfaces send to the other shards.
    using Listener = std::function<void(Time, const ShardMessage&)>;

    Interfaces(const Settings& settings, Context& context, Egress& egress, Bridge& bridge, Listener listener);

    bool has_gateway() const { return gateway_shard_.has_value(); }

    /// Takes a frame that ends at the interface of its ingress port, or else is dropped as `unsupported`.
    void receive(Time now, PortId ingress, Packet packet, std::uint16_t vlan);

    /// Shows the gateway a frame that is being flooded, and stays the caller's.
    void show_gateway(Time now, Packet packet, std::uint16_t vlan);

    /// Takes a frame that some shard has noted as being for the gateway, which is this shard's.
    void receive_at_gateway(Time now, Packet packet, Note note);

    /// The listeners of all shards hear the answer: from inside this call, or later.
    void resolve(Time now, const NextHop& hop);

    void set_static(const NextHop& hop, const LinkAddress& link);
    void link_came_up(Time now, PortId port);

    std::vector<std::pair<KnownNeighbour, PortId>> neighbours(Time now) const;

    void advance(Time now);
    Time next_deadline() const { return timers_.next_deadline(); }

private:
    void add(PortId id, InterfaceSettings settings);
    void send_to_gateway(Time now, Packet packet, std::uint16_t vlan, Note note);
    void deliver(Time now, PortId id, Packet packet, bool is_addressed);
    void emit(Time now, PortId id, Packet packet);
    void publish(Time now, PortId id, const NeighbourEvent& event);

    /// Calls `use` if the interface exists on this shard, and then notes its deadline.
    template <typename Use>
    void with(PortId id, Use use);

    Context& context_;
    Egress& egress_;
    Bridge& bridge_;
    Listener listener_;
    std::optional<ShardId> gateway_shard_;
    /// By port, and then the gateway. Timers have the same index.
    std::vector<std::unique_ptr<IpInterface>> interfaces_;
    TimerQueue timers_;
};

}  // namespace spindrift::switching
