// An IP host on one link: it answers ARP, neighbour solicitations and ping, and resolves its neighbours.
#pragma once

#include <vector>

#include "common/net/neighbour_table.hpp"

namespace spindrift {

struct InterfaceSettings {
    wire::MacAddress mac{};
    /// IPv4 and IPv6. The link-local address that follows from `mac` is implied.
    std::vector<wire::IpPrefix> addresses;
    /// It also answers ARP and solicitations for these, which are reached through it.
    std::vector<wire::IpPrefix> proxied;
    /// The tag of what it sends, and of what it hears. 0 is untagged.
    std::uint16_t vlan = 0;
    /// A switch's gateway hears every VLAN, and answers in the one that it was asked in.
    bool hears_every_vlan = false;
    /// Stated in neighbour advertisements.
    bool is_router = false;
    std::size_t max_neighbours = 16384;
};

class IpInterface {
public:
    /// Takes over a finished frame, which belongs in `control_priority`.
    using Send = std::function<void(Time, Packet)>;

    /// `send` and `notify` run inside the calls to this object and to its neighbour table, and may call both.
    /// A frame that finds the pool empty is not sent, as if it had been lost.
    IpInterface(InterfaceSettings settings, PacketPool& pool, Send send, NeighbourTable::Notify notify);
    IpInterface(const IpInterface&) = delete;
    IpInterface& operator=(const IpInterface&) = delete;

    /// Looks at a parsed frame, which stays the caller's. False if it was no ARP, ND or ping for us.
    bool receive(Time now, Packet packet, const wire::Frame& frame);

    NeighbourTable& neighbours() { return neighbours_; }
    const NeighbourTable& neighbours() const { return neighbours_; }

    void advance(Time now) { neighbours_.advance(now); }
    Time next_deadline() const { return neighbours_.next_deadline(); }

    const InterfaceSettings& settings() const { return settings_; }
    bool owns(const wire::IpAddress& address) const;

    /// Whether it is reached without a gateway.
    bool is_on_link(const wire::IpAddress& address) const;

    /// Our address in the destination's subnet, or else our first of its family.
    std::optional<wire::IpAddress> source_for(const wire::IpAddress& destination) const;

private:
    bool answers_for(const wire::IpAddress& address) const;
    bool receive_arp(Time now, const wire::Frame& frame, const wire::ArpMessage& arp);
    bool receive_solicitation(Time now, const wire::Frame& frame, const wire::Discovery& solicitation);
    bool receive_advertisement(Time now, const wire::Frame& frame, const wire::Discovery& advertisement);
    bool receive_ping(Time now, const wire::Frame& frame, const wire::IcmpMessage& request);
    void learn(Time now, const wire::IpAddress& address, const LinkAddress& link, bool create);
    void ask(Time now, const wire::IpAddress& target);
    void send(Time now, Packet packet);

    InterfaceSettings settings_;
    PacketPool& pool_;
    Send send_;
    NeighbourTable neighbours_;
};

}  // namespace spindrift
