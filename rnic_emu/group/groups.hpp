// A host's side of multicast groups. It is a client of the device: a member is an ordinary RC QP whose peer
// is the group. Any member sends with `post_send` when the one before it has finished.
#pragma once

#include "common/net/group_message.hpp"
#include "rnic_emu/device/device.hpp"

namespace spindrift::rnic {

using GroupId = std::uint32_t;

/// A QP in the `init` state, and how it is to be connected. Members must agree on the path MTU.
struct GroupEndpoint {
    Qpn qpn = 0;
    /// Comes back in each event.
    std::uint64_t context = 0;
    std::uint8_t traffic_class = wire::traffic_class(default_roce_dscp, wire::Ecn::ect0);
    std::uint32_t path_mtu = 1024;
    Duration ack_timeout = nanoseconds(4096 << 14);
    std::uint8_t retry_count = 7;
    std::uint8_t rnr_timer_code = 12;
};

struct GroupEvent {
    enum class Kind : std::uint8_t {
        joined,       ///< After `expect`: the QP is connected. It may send once it has heard from the leader.
        ready,        ///< After `create`: every member has confirmed.
        refused,      ///< `create` or `remove` has failed.
        member_down,  ///< It holds up what this host sends. `remove` lets the others go on.
        removed,      ///< After `remove`.
        ended,        ///< The group was torn down, or this host was removed.
    };

    Kind kind = Kind::joined;
    std::uint64_t context = 0;
    wire::GroupReason reason = wire::GroupReason::none;
    std::optional<wire::IpAddress> member;

    /// The reason, and the member.
    std::string explain() const;
};

/// It must outlive its groups.
using GroupChannel = RingQueue<GroupEvent>;

/// One for each device. Its calls give errno values as the device's do.
class Groups {
public:
    explicit Groups(Device& device);
    Groups(const Groups&) = delete;
    Groups& operator=(const Groups&) = delete;
    ~Groups() { device_.host_frames().unbind_udp(wire::group_port); }

    /// Registers a group, whose first member is this host. The others have called `expect`.
    std::errc create(GroupChannel& channel, const GroupEndpoint& endpoint, const MulticastGroup& group,
                     GroupId& id);
    /// Waits for that host's registration to name the QP.
    std::errc expect(GroupChannel& channel, const GroupEndpoint& endpoint, const wire::IpAddress& leader,
                     GroupId& id);
    /// Connects to a group that the switches have from their configs.
    std::errc attach(GroupChannel& channel, const GroupEndpoint& endpoint, const wire::IpAddress& address,
                     Psn psn, GroupId& id);

    std::errc remove(GroupId id, const wire::IpAddress& member);
    /// Ends the id, and its events. The leader tears the group down. The QP stays the caller's.
    void leave(GroupId id);

    /// Handles what has happened. Cheap if nothing has.
    void poll() {
        if (!inbox_.empty() || next_deadline() <= device_.now()) {
            handle_events();
        }
    }
    Time next_deadline() const { return timers_.next_deadline(); }
    /// No `leave` waits for its answer.
    bool is_idle() const { return leaving_ == 0; }

private:
    static constexpr int attempts = 16;
    /// Whatever is left of a group gives way when it is idle, so this is not worth a long wait.
    static constexpr int attempts_to_leave = 3;

    enum class State : std::uint8_t { expecting, registering, joined, declared, ended };

    struct Membership {
        GroupId id = 0;
        State state = State::expecting;
        /// Null once it has been left.
        GroupChannel* channel = nullptr;
        GroupEndpoint endpoint;
        wire::IpAddress leader{};
        GroupMember self;
        /// The group's address, token and first PSN.
        GroupMessage about;
        std::map<wire::IpAddress, GroupMember> unconfirmed;
        /// Removals or a teardown, which have had no answer.
        std::vector<GroupMessage> requests;
        int attempts_left = 0;
    };

    Membership* add(GroupChannel& channel, const GroupEndpoint& endpoint);
    std::errc connect(Membership& membership, const GroupMessage& about);
    void erase(const Membership& membership);
    void ask(Membership& membership, int times);
    void repeat(Membership& membership);
    void give_up(Membership& membership);
    static void report(const Membership& membership, GroupEvent::Kind kind, wire::GroupReason reason = {},
                       std::span<const GroupMember> members = {});
    void send(const wire::IpAddress& to, const GroupMessage& message);

    void handle_events();
    void on_invitation(const GroupMessage& invitation);
    void on_message(Membership& membership, const wire::IpAddress& sender, const GroupMessage& message);
    void on_answer(Membership& membership, const GroupMessage& answer);

    Device& device_;
    Random random_;
    DatagramQueue inbox_;
    SlotTable<Membership> memberships_{0, limits::queue_pairs};
    std::map<Qpn, GroupId> by_qpn_;
    std::map<std::pair<wire::IpAddress, std::uint64_t>, GroupId> by_registration_;
    TimerQueue timers_;
    std::size_t leaving_ = 0;
};

}  // namespace spindrift::rnic
