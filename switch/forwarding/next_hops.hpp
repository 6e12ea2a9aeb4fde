// A shard's cache of where its next hops are, and the packets that wait for one to be found.
#pragma once

#include <map>

#include <boost/unordered/unordered_flat_map.hpp>

#include "common/core/random.hpp"
#include "common/net/control_frames.hpp"
#include "switch/buffer/shared_buffer.hpp"
#include "switch/queueing/context.hpp"

namespace spindrift::switching {

struct NextHop {
    /// A routed port, or `gateway_port`.
    PortId interface = 0;
    wire::IpAddress address{};

    auto operator<=>(const NextHop&) const = default;
};

/// The truth is in the neighbour table of the interface, which one shard owns.
class NextHopCache {
public:
    /// The owner is told this often that an entry is in use, and asks the neighbour when that is due.
    static constexpr Duration check_interval = seconds(5);
    static constexpr std::size_t max_learnt = 65536;

    struct Entry {
        LinkAddress link;
        Time check_at;
    };

    [[gnu::always_inline]] Entry* find(const NextHop& hop) {
        const auto found = entries_.find(hop);
        return found == entries_.end() ? nullptr : &found->second;
    }

    void set(Time now, const NextHop& hop, const LinkAddress& link);
    void set_static(const NextHop& hop, const LinkAddress& link);
    void erase(const NextHop& hop) { entries_.erase(hop); }

private:
    struct Hash {
        using is_avalanching = void;

        std::size_t operator()(const NextHop& hop) const {
            return mix(hop.address.word(1) + (hop.address.word(0) + hop.interface) * 0x9e3779b97f4a7c15);
        }
    };

    boost::unordered_flat_map<NextHop, Entry, Hash> entries_;
    std::size_t static_count_ = 0;
};

/// Held packets are charged to the buffer, all together as one queue.
class WaitingRoom {
public:
    static constexpr Duration max_wait = seconds(1);
    static constexpr std::size_t max_next_hops = 256;
    static constexpr std::size_t max_packets_per_hop = 1024;

    WaitingRoom(Context& context, SharedBuffer& buffer) : context_(context), buffer_(buffer) {}
    WaitingRoom(const WaitingRoom&) = delete;
    WaitingRoom& operator=(const WaitingRoom&) = delete;
    ~WaitingRoom() { advance(Time::never()); }

    bool is_waiting_for(const NextHop& hop) const { return waiting_.contains(hop); }

    std::size_t held_packets() const { return held_.packets; }

    /// Holds the packet, or drops it if a limit is reached.
    void hold(Time now, const NextHop& hop, Packet packet);

    /// Hands over what waited for `hop`, oldest first.
    std::vector<Packet> take(const NextHop& hop);
    void give_up(const NextHop& hop);

    void advance(Time now);
    Time next_deadline() const { return next_deadline_; }

private:
    struct Line {
        Time deadline;
        std::vector<Packet> packets;
    };

    Context& context_;
    SharedBuffer& buffer_;
    std::map<NextHop, Line> waiting_;
    Occupancy held_;
    Time next_deadline_ = Time::never();
};

}  // namespace spindrift::switching
