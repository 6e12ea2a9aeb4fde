// Looks on while the virtual driver runs, and changes nothing.
#pragma once

#include "common/driver/layout.hpp"

namespace spindrift {

/// It hears of each node's events in their order, on that node's thread. Nodes are up to a window apart, but
/// a frame's departure always comes before its arrival.
class Watcher {
public:
    virtual ~Watcher() = default;

    /// Before the engine gets it.
    virtual void on_arrival(Time now, CableEnd at, Packet packet) = 0;
    /// Its last bit leaves at `done`. A fault may still lose it.
    virtual void on_departure(Time now, Time done, CableEnd from, Packet packet) = 0;
    /// The node has dealt with an event, and has sent what it could.
    virtual void on_settled(Time now, NodeId node) = 0;
};

}  // namespace spindrift
