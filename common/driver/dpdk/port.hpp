// An engine's port as its lcore drives it, over a device's queues or a pair of rings.
#pragma once

#include <memory>
#include <variant>

#include "common/driver/dpdk/lag_meter.hpp"
#include "common/driver/dpdk/lanes.hpp"
#include "common/driver/driver.hpp"

namespace spindrift::dpdk {

/// The RX and TX queue of a started ethdev.
struct DeviceQueues {
    std::uint16_t port = 0;
    std::uint32_t max_frame_length = 0;
    /// Some devices have no TX ring to fill up, and refuse only what they failed to send.
    bool has_tx_ring = true;
    std::uint16_t queue = 0;
};

/// One end of a link between lcores. It loses nothing, and leaves a packet's note alone.
struct RingPair {
    /// Null if the link only leads out.
    Ring<Packet>* in = nullptr;
    Ring<Packet>* out = nullptr;
};

/// Nothing, while the link is down.
using Link = std::variant<std::monostate, DeviceQueues, RingPair>;

/// An `Outlet` whose captures are open.
struct Wiring {
    struct Way {
        std::vector<Fault> faults;
        std::vector<capture::Capture*> captures;
        /// Needs a `rate`.
        Duration delay;
    };

    Way in;
    Way out;
    std::uint64_t seed = 0;
    /// What the engine shapes the port to, while no fault changes it.
    std::optional<Rate> rate;
    /// Given the engine's shaper slack, and a `rate`, the port measures its lag.
    std::optional<Duration> slack;
};

class Port {
public:
    /// It starts with its link down, which it is for the caller to change or to tell the engine.
    Port(Engine& engine, PortId id, PacketPool& pool, std::size_t burst, const Wiring& wiring = {});
    Port(const Port&) = delete;
    Port& operator=(const Port&) = delete;
    ~Port() { discard_waiting(); }

    /// Tells the engine if the link has gone up or down, or if this is the first call and it is down.
    void set_link(Time now, const Link& link);

    /// Makes it one of a port's lanes, before it is first polled.
    void join(Lanes& lanes, LaneId index);
    void set_speed(Rate speed);

    /// Takes other faults and captures while it runs. The rest of the wiring is as before.
    void rewire(Time now, const Wiring& wiring);

    PortReading read() const {
        return {counters(), engine_sees_link_, LinkProperties{.speed = speed_}.line_rate(rate_)};
    }

    /// Gives the engine a burst from the link. Like `transmit`, it says whether any frame moved.
    bool receive(Time now);

    /// Gives the link up to `bursts` bursts. What it refuses waits here, and holds the rest in the engine.
    bool transmit(Time now, std::size_t bursts);

    /// When there may next be something to do if no frame arrives and the link frees no room.
    Time next_event() const { return std::min(next_frame(), next_change_); }

    /// The same, but for what faults will do to the link itself.
    Time next_frame() const;

    /// Drops the frames that the link has not taken.
    void discard_waiting();

    DeviceCounters counters() const;

    /// Null if it measures none.
    const LagMeter* lag() const { return lag_.get(); }

private:
    /// A way that does anything to its frames.
    class Passage {
    public:
        Passage(const Wiring::Way& way, std::optional<Rate> rate, std::uint64_t seed, PacketPool& pool);

        void set_rate(std::optional<Rate> rate);
        void rewire(const Wiring::Way& way, std::uint64_t seed);

        /// Like a cable it holds only so much, which bounds what can still arrive after a pause.
        bool has_room() const { return stage_.bytes_on_time() <= window_.count; }

        /// Takes the first `count` of `room`, fills it with the frames that are through, and says how many.
        std::size_t pass(Time now, std::span<Packet> room, std::size_t count);

        const FaultStage& stage() const { return stage_; }

    private:
        PacketPool& pool_;
        FaultStage stage_;
        std::vector<capture::Capture*> captures_;
        Duration delay_;
        Bytes window_;
    };

    void rewire(std::unique_ptr<Passage>& passage, const Wiring::Way& way, std::uint64_t seed);
    void change_link(Time now);
    void take_on(Time now, const LinkState& state);
    void tell_engine(Time now);

    /// Frames wait in the engine for a link's first coming up. When it goes down later they are lost, as on
    /// a cut cable, so that their senders' timers run.
    bool is_ready() const { return has_been_up_ && waiting_.empty(); }

    std::size_t take_from_engine(Time now, std::span<Packet> room) {
        return lane_ ? lane_->transmit(now, room) : engine_.transmit(now, id_, room);
    }
    std::size_t read_link(std::span<Packet> room);
    std::size_t join_segments(std::span<Packet> burst);
    bool write_waiting();

    Engine& engine_;
    PacketPool& pool_;
    Link link_;
    std::unique_ptr<Passage> in_;
    std::unique_ptr<Passage> out_;
    std::unique_ptr<LagMeter> lag_;
    std::unique_ptr<Lane> lane_;
    std::vector<LinkState> changes_;  ///< The next is the last.
    Time next_change_ = Time::never();
    PortId id_;
    bool engine_sees_link_ = true;
    bool has_been_up_ = false;
    bool is_cut_ = false;
    std::size_t burst_;
    std::span<Packet> waiting_;  ///< The end of what is in `outgoing_`.
    std::array<Packet, max_burst> outgoing_;
    DeviceCounters counters_;
    std::optional<Rate> rate_;
    std::optional<Rate> speed_;
};

}  // namespace spindrift::dpdk
