// Which of a port's lanes takes a frame, and when each may send.
#pragma once

#include "switch/queueing/egress.hpp"

namespace spindrift::switching {

class Steering final : public PortSharer {
public:
    Steering(const Context& context, Egress& egress) : context_(context), egress_(egress) {}

    void steer(PortId port, std::span<const Packet> burst, bool is_spread, std::span<LaneId> lanes) override;
    Claim claim(Time now, PortId port) override { return egress_.claim(now, port); }
    void set_rivals(Time now, PortId port, Claim rivals) override { egress_.set_rivals(now, port, rivals); }

private:
    const Context& context_;
    Egress& egress_;
};

}  // namespace spindrift::switching
