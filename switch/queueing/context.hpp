// What all stages of one shard share: its view of the ports, its counters and its packet pool.
#pragma once

#include "common/core/packet_pool.hpp"
#include "switch/api/counters.hpp"
#include "switch/api/settings.hpp"

namespace spindrift {
class PacketTrace;
}

namespace spindrift::switching {

/// In place of an empty `std::optional`, which costs the hot path a trip through memory.
inline constexpr PortId no_port = 0xfffe;

/// Every shard has one for each of the switch's ports.
struct alignas(64) Port {
    wire::MacAddress peer_mac{};
    wire::MacAddress mac{};
    /// Of an untagged frame.
    std::uint32_t max_length = 0;
    /// `peer_mac` can be used as it is before this time.
    Time peer_check_at;
    /// An access port's VLAN. 0 on a trunk, whose untagged frames are in VLAN 0.
    std::uint16_t vlan = 0;
    ShardId shard = 0;
    /// Where this shard queues for it: the port itself, or the link to its shard.
    PortId outlet = 0;
    bool is_routed = false;
    bool is_host = false;
    /// It leads away from the hosts.
    bool is_uplink = false;
    bool is_up = true;
    bool takes_segments = false;
    bool floods_datagrams = false;
    /// This shard has one of its lanes.
    bool is_here = false;
    std::uint8_t lane_count = 1;
    wire::IpAddress peer{};

    std::uint32_t mtu() const { return max_length - std::uint32_t{sizeof(wire::EthernetHeader)}; }
};

/// Rides in `Packet::note` while a packet waits, and from one shard to another.
/// It is one word, so that it is built and passed in a register.
class Note {
public:
    enum class Kind : std::uint8_t {
        frame,            ///< Ready to leave by `egress`.
        for_gateway,      ///< Addressed to it, and tagged as on a trunk.
        seen_by_gateway,  ///< The same for a copy of a flooded frame, which is no drop if it is ignored.
        for_group,        ///< For a multicast group's owner. Its `egress` is the port that it came in by.
        message,          ///< A `ShardMessage`.
        credit,           ///< An array of `Credit`.
    };

    Note() = default;
    constexpr Note(PortId ingress, PortId egress, Priority priority, Kind kind = Kind::frame)
        : word_(ingress | std::uint64_t{egress} << 16 | std::uint64_t{priority} << 32 |
                static_cast<std::uint64_t>(kind) << 40) {}

    constexpr PortId ingress() const { return static_cast<PortId>(word_); }
    constexpr PortId egress() const { return static_cast<PortId>(word_ >> 16); }
    constexpr Priority priority() const { return static_cast<Priority>(word_ >> 32); }
    constexpr Kind kind() const { return static_cast<Kind>(word_ >> 40 & 0xff); }
    /// The packet came with a path tag, or was given one.
    constexpr bool has_tag() const { return (word_ & tag_bit) != 0; }

    /// The shard that has charged it to its ingress port.
    constexpr ShardId origin() const { return static_cast<ShardId>(word_ >> origin_shift); }
    /// Equal for the packets of one ingress port and origin.
    constexpr std::uint64_t account() const { return word_ & (0xffff | std::uint64_t{0xff} << origin_shift); }

    /// For a note that has no origin yet.
    constexpr Note charged_on(ShardId shard) const {
        Note note = *this;
        note.word_ |= std::uint64_t{shard} << origin_shift;
        return note;
    }
    constexpr auto operator<=>(const Note&) const = default;

    constexpr Note leaving_by(PortId port) const {
        return Note{ingress(), port, priority()}.with_tag(has_tag());
    }
    /// For a note whose egress is 0.
    constexpr Note with_egress(PortId port) const {
        Note note = *this;
        note.word_ |= std::uint64_t{port} << 16;
        return note;
    }
    constexpr Note with_tag(bool has_one) const {
        Note note = *this;
        note.word_ |= has_one ? tag_bit : 0;
        return note;
    }

private:
    static constexpr std::uint64_t tag_bit = std::uint64_t{1} << 48;

    static constexpr unsigned origin_shift = 56;

    std::uint64_t word_;
};

struct Context {
    using DropReason = std::uint64_t Drops::*;

    Context(const Settings& settings, ShardId own_shard, PacketPool& packet_pool);

    void drop(Packet packet, DropReason reason) {
        count_drop(packet, reason);
        pool.release(packet);
    }
    void count_drop(Packet packet, DropReason reason) {
        ++(drops.*reason);
        if (trace != nullptr) [[unlikely]] {
            trace_drop(packet, reason);
        }
    }
    [[gnu::cold]] void trace_drop(Packet packet, DropReason reason) const;

    PortId link_to(ShardId other) const { return static_cast<PortId>(ports.size() + other); }

    std::vector<Port> ports;
    /// By port, the shard of each lane. Empty if there is one shard.
    std::vector<std::vector<ShardId>> lanes;
    PacketPool& pool;
    ShardId shard;
    ShardId shard_count;
    PacketTrace* trace = nullptr;
    Counters counters;
    Drops drops;
};

}  // namespace spindrift::switching
