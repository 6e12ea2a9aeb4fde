// The receive path: every check that comes before a packet may change a QP.
#pragma once

#include "rnic_emu/cm/connection_manager.hpp"
#include "rnic_emu/port/host_frames.hpp"
#include "rnic_emu/port/receive_buffer.hpp"

namespace spindrift {
class PacketTrace;
}

namespace spindrift::rnic {

/// The time is the transport's.
class Ingress {
public:
    Ingress(Datapath& nic, PrioritySet lossless, ConnectionManager& cm, HostFrames& host_frames);

    void receive(std::span<Packet> burst);

    /// Goes on with the packets that wait for the host or for PCIe.
    void advance();
    Time next_deadline() const { return receive_buffer_ ? receive_buffer_->next_departure() : Time::never(); }
    void list_hot(HotLines& hot) const { hot.add_line(std::as_bytes(std::span{touched_}).data()); }

    /// Null while none runs.
    PacketTrace* trace = nullptr;

private:
    void process(std::span<Packet> burst) {
        trace == nullptr ? process_plainly(burst) : process_traced(burst);
    }
    void process_plainly(std::span<Packet> burst);
    // In ingress_trace.cpp.
    [[gnu::cold]] void process_traced(std::span<Packet> burst);
    /// Gives what the receive buffer has left of them.
    [[gnu::cold]] std::span<Packet> admit_traced(std::span<Packet> burst);
    /// Gives the connected QP that the packet has reached, if any.
    QueuePair* receive_frame(Packet packet, wire::Frame& frame);
    /// The first packet has reached `qp`. Those behind it with the same headers need only their ICRC checked.
    /// Says how many there were, with the first.
    std::size_t receive_run(QueuePair& qp, const wire::Frame& first, std::span<const Packet> packets);
    void receive_other(Packet packet, const wire::Frame& frame);
    QueuePair* receive_roce(Packet packet, const wire::Frame& frame);
    void receive_connected(QueuePair& qp, const Arrival& arrival);
    void notice_congestion(QueuePair& qp, const Arrival& arrival);
    void receive_for_group(Packet packet, const wire::Frame& frame);
    /// Of UC or XRC.
    void receive_like_rc(QueuePair& qp, Packet packet, wire::Frame frame);
    void touch(QueuePair& qp);
    /// For what is for a connected QP, but no RC packet.
    void receive_feedback(QueuePair& qp, Packet packet, const wire::Frame& frame);

    Datapath& nic_;
    ConnectionManager& cm_;
    HostFrames& host_frames_;
    /// Null unless the host or PCIe is a limit.
    std::unique_ptr<ReceiveBuffer> receive_buffer_;
    /// The QPs that the current burst has reached.
    std::vector<QueuePair*> touched_;
};

}  // namespace spindrift::rnic
