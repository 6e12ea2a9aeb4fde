// Spindrift's own frame, by which a switch tells its neighbour that it has lost or regained a prefix.
#pragma once

#include <span>

#include "common/wire/ethernet.hpp"

namespace spindrift::wire {

struct RouteNotice {
    /// 802.1Q's nearest bridge, which no switch passes on.
    static constexpr MacAddress destination{{0x01, 0x80, 0xc2, 0x00, 0x00, 0x0e}};
    /// IEEE 802's second for local experiments.
    static constexpr Be16 ethertype{0x88b6};

    EthernetHeader ethernet;
    IpPrefix prefix;
    std::uint8_t is_reachable = 0;
    std::array<std::byte, 28> padding{};

    /// Null for any other frame.
    static const RouteNotice* parse(std::span<const std::byte> frame) {
        if (frame.size() < offsetof(RouteNotice, padding)) {
            return nullptr;
        }
        const auto& notice = view_as<RouteNotice>(frame.data());
        const IpPrefix& prefix = notice.prefix;
        return notice.ethernet.type == ethertype && prefix.length <= (prefix.address.is_v4() ? 32 : 128) &&
                       prefix.network() == prefix.address
                   ? &notice
                   : nullptr;
    }
};
static_assert(sizeof(RouteNotice) == min_frame_length);

}  // namespace spindrift::wire
