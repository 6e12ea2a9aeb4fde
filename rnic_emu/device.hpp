// The RNIC: an engine towards its driver, and a verbs-shaped API towards its clients.
#pragma once

#include <functional>
#include <system_error>

#include "common/core/random.hpp"
#include "rnic_emu/cm/connection_manager.hpp"
#include "rnic_emu/egress.hpp"
#include "rnic_emu/receive_buffer.hpp"

namespace spindrift::rnic {

/// Clients call it on the driver's thread, between the driver's own calls. Every handle is checked: as in
/// verbs, a call gives an errno value, and `std::errc{}` means success. A failed call changes nothing.
class Device final : public Engine {
public:
    Device(const Settings& settings, const PortSettings& port, std::span<const TrafficClass> classes,
           PacketPool& pool, const Environment& environment = {});
    ~Device() override;

    void receive(Time now, PortId port, std::span<Packet> burst) override;
    std::size_t transmit(Time now, PortId port, std::span<Packet> room) override;
    Time next_departure(PortId port) const override;
    void advance(Time now) override;
    Time next_deadline() const override;
    void set_link(Time now, PortId port, bool up) override;
    void set_rate(PortId port, std::optional<Rate> rate) override;

    /// Takes a CM message from the environment's `CmCarrier`.
    void receive_cm(Time now, const wire::IpAddress& source, const wire::IpAddress& destination,
                    const wire::CmMessage& message);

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
    /// Fails the completion's QP, as a full queue does. An owner that passes completions on to a queue of its
    /// own calls it before the next `transmit`, which would acknowledge the message.
    void lose_completion(const Completion& completion);

    std::optional<SrqId> create_srq(const SrqInit& init);
    std::errc destroy_srq(SrqId id);
    std::errc post_srq_receive(SrqId id, const ReceiveRequest& request);
    /// It reports once, when fewer than `limit` receives are left.
    std::errc arm_srq(SrqId id, std::uint32_t limit);
    std::optional<SrqStatus> query_srq(SrqId id) const;

    /// From here on these go only to a QP and a region that ask for them.
    void set_aside(Qpn qpn, Key key) {
        qps_.set_aside(qpn);
        transport_.regions.set_aside(key);
    }

    std::optional<Qpn> create_qp(const QpInit& init);
    /// Its requests vanish without completions.
    std::errc destroy_qp(Qpn qpn);
    std::errc modify_qp(Qpn qpn, const QpChange& change);
    std::optional<QpStatus> query_qp(Qpn qpn) const;

    /// Of all QPs, in the order of their slots.
    std::vector<Qpn> qpns() const;
    std::vector<Qpn> labelled_qps(std::uint32_t label) const;

    /// These two take effect at once, also while traffic runs. `set_tenant` adds one whose name is new.
    Refusal set_tenant(const TenantSettings& tenant);
    Refusal set_share(Qpn qpn, const Share& share);
    const Tenants& tenants() const { return egress_.tenants(); }

    /// `not_enough_memory` means that the queue is full.
    std::errc post_send(Qpn qpn, const SendRequest& request);
    /// On a datagram QP: a SEND. As the standard has it, one above `rnic.path_mtu` succeeds and is not sent.
    std::errc post_send(Qpn qpn, const SendRequest& request, const Destination& destination);
    std::errc post_receive(Qpn qpn, const ReceiveRequest& request);
    /// Takes back, without completions, the requests of which no packet has been sent. Says how many.
    std::uint32_t withdraw_unsent(Qpn qpn);

    /// The queue gets the datagrams for this port. Its owner empties it after each burst.
    std::errc bind_udp(std::uint16_t port, DatagramQueue& queue);
    void unbind_udp(std::uint16_t port) { udp_queues_.erase(port); }
    /// From the same port, as network control.
    std::errc send_udp(const wire::IpAddress& destination, std::uint16_t port,
                       std::span<const std::byte> payload);

    /// Takes the frames that are neither RoCEv2 nor for a bound UDP port, each in two parts and untagged.
    using HostStack = std::function<void(std::span<const std::byte>, std::span<const std::byte>)>;
    void set_host_stack(HostStack stack) { host_stack_ = std::move(stack); }
    /// An untagged frame from that stack.
    std::errc send_host_frame(std::span<const std::byte> bytes);

    /// Whether a multicast group's QP in this IP traffic class can recover by the class's scheme.
    bool recovers_in_groups(std::uint8_t traffic_class) const {
        return transport_.recovery.suits_groups(traffic_class);
    }

    ConnectionManager& cm() { return cm_; }

    /// The time of the driver's latest call.
    Time now() const { return transport_.now; }
    /// For a client that acts before the driver's next call, at that call's time.
    void set_time(Time now) { transport_.now = now; }
    const Settings& settings() const { return settings_; }
    const Environment& environment() const { return environment_; }
    const Port& port() const { return port_; }
    Counters counters() const;
    /// Summed over the priorities.
    Duration time_paused(Time now) const;
    PriorityProbe probe_priorities(Time now) const { return egress_.probe_priorities(now); }
    /// Whether a peer owes any QP an answer. It looks at them all.
    bool awaits_answer() const;
    const Drops& drops() const { return drops_; }

private:
    friend class ConnectionManager;

    void process(std::span<Packet> burst);
    void fail_overrun_qps() {
        while (!transport_.delivery.lost().empty()) [[unlikely]] {
            lose_completion(transport_.delivery.lost().pop_front());
        }
    }
    void receive_frame(Packet packet);
    void receive_other(Packet packet, const wire::Frame& frame);
    bool receive_udp(Packet packet, const wire::Frame& frame);
    void receive_roce(Packet packet, const wire::Frame& frame);
    bool pass_to_host(Packet packet, const wire::Frame& frame, bool is_handled);
    /// Says how many frames are left to leave.
    std::size_t hold_back_own_frames(std::span<Packet> burst);
    void receive_own_frames();
    SharedReceiveQueue* find_srq(SrqId id) const { return srqs_.find(static_cast<std::uint32_t>(id)); }
    void notice_congestion(QueuePair& qp, const Arrival& arrival);
    void drain_receive_buffer();
    void send_cm_message(const Path& path, const wire::CmMessage& message);

    Settings settings_;
    Environment environment_;
    PacketPool& pool_;
    Drops drops_;
    Port port_;
    Transport transport_;

    SlotTable<ProtectionDomain> pds_{0, limits::protection_domains};
    SlotTable<CompletionQueue> cqs_{0, limits::completion_queues};
    SlotTable<SharedReceiveQueue> srqs_{0, limits::shared_receive_queues};
    QpTable qps_;
    Egress egress_;
    /// Null unless the host or PCIe is a limit.
    std::unique_ptr<ReceiveBuffer> receive_buffer_;

    /// The QPs that the current burst has reached.
    std::vector<QueuePair*> touched_;
    /// When the driver last had room for a frame.
    Time last_transmit_;
    Psn management_psn_;
    std::map<std::uint16_t, DatagramQueue*> udp_queues_;
    HostStack host_stack_;
    /// From one of its QPs to another.
    RingQueue<Packet> own_frames_;
    ConnectionManager cm_;
};

}  // namespace spindrift::rnic
