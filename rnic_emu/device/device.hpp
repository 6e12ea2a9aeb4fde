// The RNIC: an engine towards its driver, and a verbs-shaped API towards its clients.
#pragma once

#include "rnic_emu/device/ingress.hpp"
#include "rnic_emu/device/steering.hpp"
#include "rnic_emu/objects/objects.hpp"
#include "rnic_emu/port/loopback.hpp"

namespace spindrift::rnic {

class Device final : public Engine, public Objects {
public:
    Device(const Settings& settings, const PortSettings& port, std::span<const TrafficClass> classes,
           PacketPool& pool, const Environment& environment = {});

    void receive(Time now, PortId port, std::span<Packet> burst) override;
    std::size_t transmit(Time now, PortId port, std::span<Packet> room) override;
    Time next_departure(PortId port) const override;
    void advance(Time now) override;
    Time next_deadline() const override;
    void set_link(Time now, PortId port, bool up) override;
    void set_rate(PortId port, std::optional<Rate> rate) override;
    void set_speed(PortId port, Rate speed) override;
    PortSharer* sharer() override { return &steering_; }
    void list_hot(HotLines& hot) const override;

    /// Takes a CM message from the environment's `CmCarrier`.
    void receive_cm(Time now, const wire::IpAddress& source, const wire::IpAddress& destination,
                    const wire::CmMessage& message);

    /// Whether a client may find a completion, an event or a datagram that was not there at `forget_news`.
    bool has_news() const { return nic_.transport.delivery.has_news; }
    void forget_news() { nic_.transport.delivery.has_news = false; }

    ConnectionManager& cm() { return cm_; }
    HostFrames& host_frames() { return host_frames_; }

    Counters counters() const;
    /// Of the schemes in use.
    Counts scheme_counts() const;
    /// Summed over the priorities.
    Duration time_paused(Time now) const;
    PriorityProbe probe_priorities(Time now) const { return nic_.egress.probe_priorities(now); }
    /// Whether a peer owes any QP an answer. It looks at them all.
    bool awaits_answer() const;
    const Drops& drops() const { return nic_.drops; }
    /// For those who only look on.
    const QpTable& qps() const { return nic_.qps; }
    /// Null ends it.
    void set_trace(PacketTrace* trace) { ingress_.trace = trace; }

private:
    void expire(QueuePair& qp);
    /// Among several lanes, the driver takes them to the one that they are for.
    bool has_own_frames() const { return !loopback_.empty() && nic_.environment.siblings == nullptr; }

    HostFrames host_frames_{nic_};
    Loopback loopback_;
    ConnectionManager cm_{*this, nic_};
    Ingress ingress_;
    Steering steering_{nic_, loopback_};
    /// When the driver last had room for a frame.
    Time last_transmit_;
};

}  // namespace spindrift::rnic
