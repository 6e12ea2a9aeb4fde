// Builds and reads control frames: a path tag, IP from the subject to the traffic's source, and a
// `ControlBody`.
#pragma once

#include "switch/balance/ecmp.hpp"
#include "switch/queueing/control.hpp"

namespace spindrift::switching {

/// Empty if the frame is too short for one.
std::optional<Control> read_control(const wire::Frame& frame);

class ControlSender {
public:
    explicit ControlSender(const SchemeSetup& setup)
        : context_(setup.context), router_(*setup.router), ecmp_(setup) {}

    /// Towards `source`, about its traffic to `destination`: by `port`, or else as it is routed.
    void send(Time now, const wire::IpAddress& source, const wire::IpAddress& destination,
              const ControlBody& body, PortId port = no_port);

private:
    Context& context_;
    Router& router_;
    Ecmp ecmp_;
};

}  // namespace spindrift::switching
