// The RNIC as an IP host: its addresses, its next hops, and the frames that belong to no RC QP.
#pragma once

#include "common/core/ring_queue.hpp"
#include "common/net/ip_interface.hpp"
#include "common/wire/roce_path.hpp"
#include "rnic_emu/api/counters.hpp"
#include "rnic_emu/api/resources.hpp"
#include "rnic_emu/config/settings.hpp"

namespace spindrift::rnic {

class Port {
public:
    Port(const PortSettings& settings, const PriorityMap& priorities, PacketPool& pool, Drops& drops);
    Port(const Port&) = delete;
    Port& operator=(const Port&) = delete;
    ~Port();

    const PortSettings& settings() const { return settings_; }
    void set_speed(Rate speed) { settings_.link.speed = speed; }
    IpInterface& interface() { return interface_; }
    const IpInterface& interface() const { return interface_; }

    /// Whether an IP frame has our MAC, our VLAN and one of our addresses.
    bool is_addressed(const wire::Frame& frame) const {
        const std::uint16_t vlan = frame.has_vlan() ? frame.vlan_tag().vlan() : 0;
        if (frame.ethernet().destination != settings_.mac || vlan != interface_.settings().vlan) {
            return false;
        }
        const bool is_first_v4 = frame.is_ipv4() && first_v4_ == frame.ipv4().destination;
        return is_first_v4 || interface_.owns(frame.destination());
    }

    /// The headers for a path, still without their destination MAC. Empty if there is no route.
    std::optional<wire::RoceAddressing> addressing(const Path& path, bool may_be_group = false) const;

    /// The next hop's MAC, if it is known. If not, it is asked for.
    std::optional<wire::MacAddress> resolve(Time now, const wire::IpAddress& destination);

    /// Some frames have had its own MAC, or that of a group, for their destination.
    bool talks_to_itself() const { return talks_to_itself_; }

    /// The destination has gone silent, and its next hop may have a new MAC.
    void doubt(Time now, const wire::IpAddress& destination);

    /// Changes whenever `resolve` may give a new answer, and is never 0.
    std::uint32_t neighbour_epoch() const { return neighbour_epoch_; }

    /// Fills in the frame's destination MAC, at once or when it is known, and queues it.
    void send(Time now, Packet packet, const wire::IpAddress& destination, Priority priority);

    /// Queues a finished frame.
    void enqueue(Packet packet, Priority priority);

    PrioritySet priorities_with_frames() const { return priorities_with_frames_; }
    Packet take_frame(Priority priority);

    const PriorityMap& priorities() const { return priorities_; }

    void list_hot(HotLines& hot) const {
        hot.add(settings_.mac);
        hot.add_between(first_v4_, priorities_with_frames_);
        hot.add(interface_.settings().vlan);
        interface_.neighbours().list_hot(hot);
    }

private:
    /// In each priority. Their senders all retry, and a flood of pings must not empty the pool.
    static constexpr std::size_t max_control_frames = 256;

    struct Unresolved {
        Packet packet;
        wire::IpAddress next_hop;
        Priority priority;
    };

    void drop(Packet packet);
    void on_neighbour(const NeighbourEvent& event);

    PortSettings settings_;
    PriorityMap priorities_;
    PacketPool& pool_;
    Drops& drops_;
    std::optional<wire::Be32> first_v4_;
    std::uint32_t neighbour_epoch_ = 1;
    bool talks_to_itself_ = false;
    PrioritySet priorities_with_frames_ = 0;
    std::array<RingQueue<Packet>, priority_count> frames_;
    std::vector<Unresolved> unresolved_;
    IpInterface interface_;
};

}  // namespace spindrift::rnic
