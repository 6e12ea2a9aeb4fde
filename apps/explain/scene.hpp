// The fabric of a run that is watched. A host's second port is its twin node here, as in the topology.
#pragma once

#include "apps/fabric/fabric.hpp"
#include "common/wire/path_tag.hpp"
#include "rnic_emu/device/device.hpp"

namespace spindrift::apps::explain {

using rnic::Sequence;

class Scene {
public:
    explicit Scene(const FabricPlan& fabric_plan) : plan(fabric_plan), topology(plan.topology()) {}

    /// Null between runs.
    void enter(Fabric* fabric) {
        run_end = fabric_ != nullptr ? fabric_->now() : Time::never();
        fabric_ = fabric;
        for (NodeId host = 0; fabric != nullptr && host < topology.host_count(); ++host) {
            hosts_[device(host).port().settings().addresses.front().address] = host;
        }
    }
    bool is_running() const { return fabric_ != nullptr; }

    CableEnd end_of(CableEnd drivers) const {
        return topology.is_host(drivers.node) && drivers.port == 1
                   ? CableEnd{*topology.twin_of(drivers.node), 0}
                   : drivers;
    }
    CableEnd peer_of(CableEnd end) const {
        const LinkEnd& peer = topology.link_at(end.node, end.port).peer_of(end.node);
        return {peer.node, peer.port};
    }
    NodeId machine_of(NodeId host) const { return topology.plug_of({host, 0}).node; }
    std::optional<NodeId> host_at(const wire::IpAddress& address) const {
        const auto found = hosts_.find(address);
        return found != hosts_.end() ? std::optional{found->second} : std::nullopt;
    }

    const rnic::Device& device(NodeId host) const {
        const CableEnd plug = topology.plug_of({host, 0});
        return fabric_->host(plug.node).device(plug.port);
    }

    switching::Shard& shard(NodeId node) const { return fabric_->shard(node); }

    const std::string& name_of(NodeId node) const { return topology.nodes[node].name; }
    std::string name_of(CableEnd end) const {
        return name_of(end.node) + ':' + plan.port_name(end.node, end.port);
    }

    const FabricPlan& plan;
    const Topology& topology;
    /// Of the last run.
    Time run_end;

private:
    Fabric* fabric_ = nullptr;
    std::map<wire::IpAddress, NodeId> hosts_;
};

/// False unless it is RoCEv2.
inline bool parse_roce(Packet packet, wire::Frame& frame) {
    return wire::parse_past_path_tag(packet.data(), packet.length(), frame) == wire::ParseError::none &&
           frame.is_roce;
}

}  // namespace spindrift::apps::explain
