// Tells a trace what each stage of the pipeline does with one packet.
#pragma once

#include "common/net/packet_trace.hpp"
#include "switch/forwarding/transit.hpp"
#include "switch/queueing/egress.hpp"

namespace spindrift::switching {

enum class Stage : std::uint8_t { classified, routed, balanced };

class StageNotes {
public:
    StageNotes(const Context& context, const Egress& egress, Time now, PortId port, Packet packet)
        : context_(context),
          egress_(egress),
          trace_(*context.trace),
          id_(trace_.begin(now, port, packet)),
          counters_(context.counters),
          drops_(context.drops) {}

    void add(Stage stage, const Transit& transit);
    /// After the last stage.
    void conclude() const;

private:
    std::string name_of(PortId port) const;

    const Context& context_;
    const Egress& egress_;
    PacketTrace& trace_;
    PacketTrace::Id id_;
    /// As they were before the packet.
    Counters counters_;
    Drops drops_;
    bool is_routed_ = false;
};

}  // namespace spindrift::switching
