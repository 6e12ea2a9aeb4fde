// One shard's pipeline. A burst passes each stage whole: check and classify, choose paths, rewrite and queue.
#pragma once

#include "switch/balance/balancer.hpp"
#include "switch/forwarding/withdrawals.hpp"
#include "switch/multicast/cepheus.hpp"
#include "switch/pipeline/steering.hpp"

namespace spindrift::switching {

class Pipeline final : public Shard {
public:
    /// The settings have been validated.
    Pipeline(const Settings& settings, ShardId shard, PacketPool& pool, const DriverLimits& limits);

    void receive(Time now, PortId port, std::span<Packet> burst) override;
    std::size_t transmit(Time now, PortId port, std::span<Packet> room) override;
    Time next_departure(PortId port) const override;
    void advance(Time now) override;
    Time next_deadline() const override;
    void set_link(Time now, PortId port, bool up) override;

    void set_routes(Time now, std::span<const Route> routes) override;
    void set_rate(PortId port, std::optional<Rate> rate) override;
    void set_speed(PortId port, Rate speed) override;
    PortSharer* sharer() override { return &steering_; }
    void list_hot(HotLines& hot) const override;
    void list_waiting(PortId port, HotLines& hot) const override { egress_.list_waiting(port, hot); }
    void set_thresholds(const Settings& settings) override { egress_.set_thresholds(settings); }
    Tables tables(Time now) override;
    void set_trace(PacketTrace* trace) override { context_.trace = trace; }
    std::size_t held_packets() const override;
    Snapshot snapshot() const override;
    PortProbe probe(Time now, PortId port) const override;
    PriorityProbe probe_priorities(Time now, PortId port) const override {
        return egress_.probe_priorities(now, port);
    }

private:
    struct Received {
        std::uint64_t packets = 0;
        std::uint64_t bytes = 0;
    };

    /// `show` is told of the packets that come out of each stage. Defined in pipeline.cpp.
    template <typename Show>
    void pass_stages(Time now, PortId port, std::span<Packet> burst, Show show);
    [[gnu::cold]] void receive_traced(Time now, PortId port, std::span<Packet> burst);

    /// What is known of a burst's port.
    struct Ingress {
        Time now;
        PortId id;
        const Port& port;
        /// The station that was learnt last. A burst is mostly from one.
        std::uint64_t last_source = UINT64_MAX;
    };

    /// Deals with all but the packets for the router, which it returns in the front of `room`.
    std::span<Transit> classify_burst(Time now, PortId port, std::span<const Packet> burst, Transit* room);

    /// Fills in `transit`. True if the packet is for the router; any other has been dealt with.
    bool classify(Ingress& ingress, Packet packet, Transit& transit);
    [[gnu::noinline]] bool classify_uncommon(Ingress& ingress, Packet packet, Transit& transit);

    /// False if the control frame is for a later switch.
    bool take_control(const Ingress& ingress, const Transit& transit);

    /// Fills in the frame and its VLAN. False if the packet has been dropped.
    bool check(const Port& port, Packet packet, wire::Frame& frame, std::uint16_t& vlan);

    /// Takes a frame that is not for the router.
    void bridge_or_consume(Time now, PortId ingress, const Transit& transit);

    /// Whether ARP or neighbour discovery that is bridged from this port may still go first.
    bool may_promote(Time now, PortId ingress);

    /// Takes a frame that ends at its port.
    void obey_link_control(Time now, PortId ingress, Packet packet);

    bool is_for_switch(const Port& port, const wire::MacAddress& destination) const;
    void receive_from_shard(Time now, std::span<const Packet> burst);
    /// Ends every call that can have queued a frame.
    void land(Time now) {
        cepheus_.resume(now);
        if (!egress_.landing().empty()) {
            land_all(now);
        }
    }
    void land_all(Time now);
    void obey(Time now, const ShardMessage& message);

    Context context_;
    Egress egress_;
    Bridge bridge_;
    Interfaces interfaces_;
    Router router_;
    std::optional<Withdrawals> withdrawals_;
    Balancer balancer_;
    multicast::Cepheus cepheus_;
    Steering steering_{context_, egress_};
    PriorityMap priorities_;
    wire::MacAddress mac_;
    /// The burst in hand has a packet for the router that is not RoCEv2.
    bool has_other_traffic_ = false;
    /// Without a gateway or a routed port, the switch's MAC is a station like any other.
    bool is_router_;
    bool trusts_pcp_;
    std::vector<Received> received_;
    /// By port: up to when its allowance of promotions is spent.
    std::vector<Time> promoted_until_;
    /// The last time that the driver gave.
    Time now_;
};

}  // namespace spindrift::switching
