// One port on several lcores. Each has a lane: its engine, its queues if the device has enough, and rings for
// the frames that arrive at the wrong one.
#pragma once

#include <atomic>
#include <functional>

#include "common/core/packet_pool.hpp"
#include "common/core/port_sharer.hpp"
#include "common/net/link.hpp"
#include "common/wire/pfc.hpp"

namespace spindrift::dpdk {

template <typename T>
class Ring;

/// What the lanes of one port share.
class Lanes {
public:
    /// Shallow, since a pause cannot recall what is in a ring.
    static constexpr unsigned ring_slots = 128;

    struct Shape {
        std::size_t count = 1;
        /// Otherwise only the first lane has any, and sends for all.
        bool each_has_queues = false;
        LinkProperties link;
        Duration slack;
    };

    /// The rings must outlive it.
    Lanes(const Shape& shape, const std::function<Ring<Packet>*()>& make_ring);

    /// Where a lane without queues sends to.
    Ring<Packet>* way_out(LaneId lane) const { return ring(lane, lane); }

private:
    friend class Lane;

    struct alignas(64) Bid {
        std::atomic<Claim> claim;
        /// Its start tag, as in start-time fair queueing.
        std::atomic<double> turn;
    };

    struct Pausing {
        wire::MacAddress source{};
        std::uint16_t priorities = 0;
    };

    Ring<Packet>* ring(std::size_t from, std::size_t to) const { return rings_[from * shape_.count + to]; }

    Shape shape_;
    std::vector<Ring<Packet>*> rings_;
    std::array<Bid, max_lanes> bids_;
    /// A `Shaper` for them all, and the turn of the lane that sent last.
    alignas(64) std::atomic<std::uint64_t> free_at_ = 0;
    std::atomic<double> round_ = 0;
    alignas(64) std::atomic<std::uint32_t> pause_serial_ = 0;
    std::array<std::atomic<Pausing>, max_lanes> pausing_;
};

/// Stands between a `Port` and its engine, on their lcore.
class Lane {
public:
    Lane(Lanes& all, LaneId index, Engine& engine, PortId port, PacketPool& pool);
    Lane(const Lane&) = delete;
    Lane& operator=(const Lane&) = delete;
    ~Lane();

    /// Whether the device may be read. A NIC that makes the pauses itself does so when it is not.
    bool takes_more() const {
        return backlog_size_ == 0 && (link_.pauses != Pauses::nic || pausing().priorities == 0);
    }

    /// Gives the engine its part of the burst, and what the others have for it. True if any frame moved.
    bool receive(Time now, std::span<Packet> burst);

    /// As `Engine::transmit`.
    std::size_t transmit(Time now, std::span<Packet> room);

    void set_rates(std::optional<Rate> own, std::optional<Rate> speed);

private:
    void distribute(Time now, std::span<Packet> burst, bool is_spread);
    void pass_on(std::size_t lane, Packet packet);
    bool empty_backlog();

    std::size_t take_from_engine(Time now, std::span<Packet> room);
    void bid(Claim claim);
    /// Tells the engine of the other lanes, and says whether one of them comes first.
    bool look_at_rivals(Time now);
    void pay(Time now, std::span<const Packet> sent, bool is_in_turn);

    void note_pause(const wire::PfcFrame& frame);
    Lanes::Pausing pausing() const;
    Packet merged_pause();

    Lanes& all_;
    LaneId index_;
    std::size_t count_;
    Engine& engine_;
    PortSharer& sharer_;
    PortId port_;
    PacketPool& pool_;
    LinkProperties link_;
    Shaping shaping_;
    /// By lane: what its ring had no room for.
    std::vector<std::vector<Packet>> backlog_;
    std::size_t backlog_size_ = 0;
    std::size_t first_source_ = 0;
    std::array<LaneId, max_burst> own_lane_;
    Time next_claim_;
    Claim claim_;
    Claim rivals_;
    /// Of its last claim for anything.
    double weight_ = 1;
    double turn_ = 0;
    std::uint32_t pause_serial_ = 0;
    std::uint16_t announced_ = 0;
};

}  // namespace spindrift::dpdk
