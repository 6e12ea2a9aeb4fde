// The contract between an engine (a switch shard or an RNIC) and the driver that gives it packets and time.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "common/core/packet.hpp"
#include "common/core/units.hpp"

namespace spindrift {

using PortId = std::uint16_t;

class HotLines;
class PortSharer;

/// An engine does no I/O, reads no clock, starts no thread and has no global state. `now` never goes back.
///
/// A polling driver calls `transmit` on every port in every round. An event-driven one calls it for each
/// port in `take_woken_ports` after any other call, and again at that port's `next_departure`.
class Engine {
public:
    Engine(const Engine&) = delete;
    Engine& operator=(const Engine&) = delete;
    virtual ~Engine() = default;

    /// Takes over at most `max_burst` packets. It may reorder or overwrite the span.
    virtual void receive(Time now, PortId port, std::span<Packet> burst) = 0;

    /// Fills the front of `room`, at most `max_burst` long, with what may leave now, and says how many.
    virtual std::size_t transmit(Time now, PortId port, std::span<Packet> room) = 0;

    /// When `transmit` may next yield a packet if nothing else happens: possibly in the past, or never.
    virtual Time next_departure(PortId port) const = 0;

    /// Runs the timers that are due.
    virtual void advance(Time now) = 0;

    /// When `advance` must be called next. It may turn out to have nothing to do.
    virtual Time next_deadline() const = 0;

    /// Ports start up.
    virtual void set_link(Time now, PortId port, bool up) = 0;

    /// Changes the line rate that a port is shaped to.
    virtual void set_rate(PortId port, std::optional<Rate> rate) = 0;

    /// A NIC's link has come up at this speed.
    virtual void set_speed(PortId /*port*/, Rate /*speed*/) {}

    /// Not null if other engines may serve its ports too.
    virtual PortSharer* sharer() { return nullptr; }

    /// Adds the memory that its next packets will most likely touch.
    virtual void list_hot(HotLines& hot) const;
    /// The same for the frames that are next to leave by this port, which change all the time.
    virtual void list_waiting(PortId /*port*/, HotLines& /*hot*/) const {}

    /// Calls `visit(port)` for each port whose `next_departure` may have moved earlier since the last call.
    template <typename Visit>
    void take_woken_ports(Visit visit) {
        while (!woken_.empty()) {
            const PortId port = woken_.back();
            woken_.pop_back();
            is_woken_[port] = 0;
            visit(port);
        }
    }

    /// For the engine's own parts.
    void wake(PortId port) {
        if (is_woken_[port] == 0) {
            is_woken_[port] = 1;
            woken_.push_back(port);
        }
    }

protected:
    explicit Engine(std::size_t port_count) : is_woken_(port_count) { woken_.reserve(port_count); }

private:
    std::vector<std::uint8_t> is_woken_;
    std::vector<PortId> woken_;
};

}  // namespace spindrift
