// The hash of a packet's addresses and ports, which keeps a flow on one path.
#pragma once

#include "common/core/random.hpp"
#include "common/wire/frame.hpp"

namespace spindrift::switching {

/// Fragments, and protocols other than UDP and TCP, go by their addresses alone.
[[gnu::always_inline]] inline std::uint32_t flow_hash(const wire::Frame& frame, std::uint64_t salt) {
    using namespace wire;
    constexpr std::uint64_t odd = 0x9e3779b97f4a7c15;
    const bool has_ports =
        frame.is_roce || ((frame.protocol() == ip_protocol::udp || frame.protocol() == ip_protocol::tcp) &&
                          frame.ip_payload().size() >= 4 && !(frame.is_ipv4() && frame.ipv4().is_fragment()));
    std::uint64_t state = salt + (has_ports ? load<std::uint32_t>(&frame.udp()) * odd : 0);
    if (frame.is_ipv4()) [[likely]] {
        state ^= load<std::uint64_t>(&frame.ipv4().source);
    } else {
        const Ipv6Header& ip = frame.ipv6();
        state = mix(state ^ (ip.source.word(0) * odd + ip.source.word(1)));
        state ^= ip.destination.word(0) * odd + ip.destination.word(1);
    }
    return static_cast<std::uint32_t>(mix(state) >> 32);
}

/// From 0 up to but excluding `count`, without a division.
constexpr std::size_t scale_hash(std::uint32_t hash, std::size_t count) {
    return hash * count >> 32;
}

}  // namespace spindrift::switching
