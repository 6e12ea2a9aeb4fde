// The RNIC: an engine towards its driver, and a verbs-shaped API towards its clients.
#pragma once

#include <system_error>

#include "common/core/random.hpp"
#include "rnic_emu/cm/connection_manager.hpp"
#include "rnic_emu/port.hpp"
#include "rnic_emu/scheduler/round_robin.hpp"
#include "rnic_emu/transport/burst_writer.hpp"
#include "rnic_emu/transport/transport.hpp"

namespace spindrift::rnic {

/// Clients call it on the driver's thread, between the driver's own calls. Every handle is checked: as in
/// verbs, a call gives an errno value, and `std::errc{}` means success. A failed call changes nothing.
class Device final : public Engine {
public:
    Device(const Settings& settings, const PortSettings& port, std::span<const TrafficClass> classes,
           PacketPool& pool, const Environment& environment = {});

    void receive(Time now, PortId port, std::span<Packet> burst) override;
    std::size_t transmit(Time now, PortId port, std::span<Packet> room) override;
    Time next_departure(PortId port) const override;
    void advance(Time now) override;
    Time next_deadline() const override;
    void set_link(Time now, PortId port, bool up) override;

    /// `memory` must outlive the domain.
    std::optional<PdId> allocate_pd(HostMemory& memory);
    std::errc deallocate_pd(PdId pd);

    std::optional<Key> register_memory(const RegionInit& init);
    /// From here on the memory is not touched, even by a message in progress.
    std::errc deregister_memory(Key key);

    std::optional<CqId> create_cq(std::uint32_t capacity);
    std::errc destroy_cq(CqId cq);
    /// Fills the front of `room`, and says how many. A completion's data is in memory by then.
    std::size_t poll_cq(CqId cq, std::span<Completion> room);
    /// Whether the queue has lost a completion because it was full.
    bool is_overrun(CqId cq) const;

    std::optional<Qpn> create_qp(const QpInit& init);
    /// Its requests vanish without completions.
    std::errc destroy_qp(Qpn qpn);
    std::errc modify_qp(Qpn qpn, const QpChange& change);
    std::optional<QpStatus> query_qp(Qpn qpn) const;

    /// `not_enough_memory` means that the queue is full.
    std::errc post_send(Qpn qpn, const SendRequest& request);
    std::errc post_receive(Qpn qpn, const ReceiveRequest& request);
    /// Takes back, without completions, the requests of which no packet has been sent. Says how many.
    std::uint32_t withdraw_unsent(Qpn qpn);

    ConnectionManager& cm() { return cm_; }

    /// The time of the driver's latest call.
    Time now() const { return transport_.now; }
    const Settings& settings() const { return settings_; }
    const Environment& environment() const { return environment_; }
    const Port& port() const { return port_; }
    const Counters& counters() const { return transport_.counters; }
    const Drops& drops() const { return drops_; }

private:
    friend class ConnectionManager;

    QueuePair* find_qp(Qpn qpn) const {
        QueuePair* qp = qps_.find(QueuePair::slot_of(qpn));
        return qp != nullptr && qp->qpn == qpn ? qp : nullptr;
    }

    void receive_frame(Packet packet);
    void receive_roce(Packet packet, const wire::Frame& frame);

    /// Queues the QP for whatever it can send now.
    void schedule(QueuePair& qp);
    void send_acks();
    void send_data();
    bool has_next_hop(QueuePair& qp);
    void resume_after_resolution();
    void send_cm_message(const Path& path, const wire::CmMessage& message);

    Settings settings_;
    Environment environment_;
    PacketPool& pool_;
    Drops drops_;
    Port port_;
    Transport transport_;
    BurstWriter writer_;

    SlotTable<ProtectionDomain> pds_{0, limits::protection_domains};
    SlotTable<CompletionQueue> cqs_{0, limits::completion_queues};
    SlotTable<QueuePair> qps_{16, 16 + limits::queue_pairs};

    /// The QPs that the current burst has reached.
    std::vector<QueuePair*> touched_;
    RingQueue<Qpn> ack_queue_;
    RoundRobin scheduler_;
    std::vector<Qpn> waiting_for_neighbour_;
    std::uint32_t neighbour_epoch_ = 0;
    /// When the driver last had room for a frame.
    Time last_transmit_;
    Psn management_psn_;
    ConnectionManager cm_;
};

}  // namespace spindrift::rnic
