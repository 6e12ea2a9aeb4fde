// Answers pings to any address of the switch, and tells a sender why its packet was not forwarded.
#pragma once

#include "switch/queueing/egress.hpp"

namespace spindrift::switching {

/// Each answer goes back by the port and the station that its cause came from. So it needs no route, no
/// neighbour and no other shard. The packet stays the caller's, and must be as it was received.
class IcmpResponder {
public:
    /// Errors are limited to 1,000 a second, as in Linux.
    static constexpr Duration error_interval = milliseconds(1);
    static constexpr std::int64_t error_burst = 50;

    IcmpResponder(const Settings& settings, Context& context, Egress& egress);

    /// False if it is no ping.
    bool answer_ping(PortId ingress, Packet packet, const wire::Frame& frame);

    void time_exceeded(Time now, PortId ingress, Packet packet, const wire::Frame& frame);
    void too_big(Time now, PortId ingress, Packet packet, const wire::Frame& frame, std::uint32_t mtu);

private:
    struct Address {
        wire::IpPrefix prefix;
        PortId interface;
    };

    void send_error(Time now, PortId ingress, Packet packet, const wire::Frame& frame,
                    const wire::IcmpHeader& header);
    std::optional<wire::IpAddress> source_for(PortId ingress, const wire::IpAddress& destination) const;
    void send(PortId port, Packet answer);

    Context& context_;
    Egress& egress_;
    std::vector<Address> addresses_;
    /// When the errors sent so far would have ended at the steady rate.
    Time errors_paid_at_;
};

}  // namespace spindrift::switching
