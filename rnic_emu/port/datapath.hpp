// The parts of an RNIC that packets pass through, which its API, its CM and its receive path all work on.
#pragma once

#include "common/core/engine.hpp"
#include "rnic_emu/port/egress.hpp"

namespace spindrift::rnic {

struct Datapath {
    Datapath(Engine& own_engine, const Settings& rnic_settings, const PortSettings& port_settings,
             std::span<const TrafficClass> classes, PacketPool& packet_pool, const Environment& driver);

    /// There may be something new to send.
    void wake() { engine.wake(0); }

    /// Fails the completion's QP, as a full queue does.
    void lose_completion(const Completion& completion);
    void fail_overrun_qps() {
        while (!transport.delivery.lost().empty()) [[unlikely]] {
            lose_completion(transport.delivery.lost().pop_front());
        }
    }

    Engine& engine;
    Settings settings;
    Environment environment;
    PacketPool& pool;
    Drops drops;
    Port port;
    Transport transport;
    QpTable qps;
    Egress egress;
    SlotTable<SharedReceiveQueue> srqs{0, limits::shared_receive_queues};
    /// The datagram QPs that are attached to each multicast address.
    std::set<std::pair<wire::IpAddress, Qpn>> attachments;
};

}  // namespace spindrift::rnic
