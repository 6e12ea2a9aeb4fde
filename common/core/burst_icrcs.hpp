// The ICRCs of several packets at once.
#pragma once

#include <algorithm>

#include "common/core/packet.hpp"
#include "common/wire/icrc_fours.hpp"

namespace spindrift {

/// `icrc_up_to` for each of the packets, whose headers lie as the model's do.
inline void icrcs_up_to(const wire::Frame& model, std::uint32_t end, std::span<const Packet> packets,
                        wire::CrcState* crcs) {
    const std::size_t count = packets.size();
    std::size_t done = 0;
    if (count >= 4) {
        std::array<const std::byte*, max_burst> frames;
        std::ranges::transform(packets, frames.begin(), &Packet::data);
        done = wire::icrcs_by_fours(model, end, std::span{frames}.first(count), crcs);
    }
    for (wire::Frame frame = model; done < count; ++done) {
        frame.data = packets[done].data();
        crcs[done] = wire::icrc_up_to(frame, end);
    }
}

}  // namespace spindrift
