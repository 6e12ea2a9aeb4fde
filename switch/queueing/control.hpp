// The messages that load balancers send each other, each in a frame of its own.
#pragma once

#include "common/wire/address.hpp"

namespace spindrift::switching {

struct ControlBody {
    /// Each load balancer has values of its own.
    enum class Kind : std::uint8_t {};
    /// Which switch takes it, on its way to a host's address.
    enum class Scope : std::uint8_t { neighbour, first_on_the_way_down, tor };

    Kind kind{};
    Scope scope{};
    /// A phase, or an epoch.
    std::uint8_t serial = 0;
    std::uint8_t reserved = 0;
    wire::Be32 value{0};
    wire::Be64 flow{0};
};
static_assert(sizeof(ControlBody) == 16);

struct Control {
    ControlBody body;
    /// The destination of the traffic that it is about.
    wire::IpAddress subject{};
};

}  // namespace spindrift::switching
