// The learning, VLAN-aware bridge among the ports that are not routed.
#pragma once

#include <map>

#include "switch/forwarding/mac_table.hpp"
#include "switch/queueing/egress.hpp"

namespace spindrift::switching {

/// It takes frames tagged or not, and gives each the tag that its egress port calls for. A note names the
/// frame's ingress and priority.
class Bridge {
public:
    Bridge(const Settings& settings, Context& context, Egress& egress);

    /// A frame came in by a port of this shard.
    void learn(Time now, PortId port, const wire::EthernetHeader& ethernet, std::uint16_t vlan) {
        // A frame to its own source, as in a capture of a NIC's loopback, says nothing of where that is.
        if (!ethernet.source.is_group() && ethernet.source != ethernet.destination) {
            const auto learnt = stations_.learn(now, MacTable::key(ethernet.source, vlan), port);
            if (learnt != MacTable::Learnt::nothing) [[unlikely]] {
                publish(learnt, port, {ethernet.source, vlan});
            }
        }
    }

    /// Another shard heard a station.
    void copy_station(Time now, PortId port, const LinkAddress& station);

    /// `no_port` for a group, for an unknown station, and for one whose port is down: it may have moved.
    PortId find(Time now, const LinkAddress& station) const {
        const PortId port = stations_.find(now, MacTable::key(station.mac, station.vlan));
        return port != no_port && context_.ports[port].is_up ? port : no_port;
    }

    const MacTable& stations() const { return stations_; }

    /// Sends the frame to its destination's port, or floods it.
    void forward(Time now, Packet packet, std::uint16_t vlan, Note note);

    /// Sends the frame by `note.egress`.
    void send(Packet packet, std::uint16_t vlan, Note note);

    /// Sends the frame to all of the VLAN but its ingress. False, with the frame released, if that is nobody.
    bool flood(Packet packet, std::uint16_t vlan, Note note);

    /// Sends the frame by every other port that `floods_datagrams`.
    void flood_tree(Packet packet, Note note);

    /// Floods an untagged frame as it is, and in the VLAN of every access port.
    void flood_every_vlan(Packet packet, Note note);

    /// Whether the VLAN has another port, up or down.
    bool has_other_member(std::uint16_t vlan, PortId port) const;

private:
    void publish(MacTable::Learnt learnt, PortId port, const LinkAddress& station);
    Packet copy(Packet packet);

    Context& context_;
    Egress& egress_;
    MacTable stations_;
    std::vector<PortId> trunks_;
    std::map<std::uint16_t, std::vector<PortId>> access_ports_;
};

}  // namespace spindrift::switching
