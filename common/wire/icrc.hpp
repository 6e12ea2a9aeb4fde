// The invariant CRC: CRC-32 over eight 0xff bytes and the IP datagram, with the fields that routers may
// change taken as ones.
#pragma once

#include "common/wire/crc32.hpp"
#include "common/wire/frame.hpp"

namespace spindrift::wire {

/// The CRC of a RoCEv2 frame up to offset `end`, which is at or past the end of its BTH.
CrcState icrc_up_to(const Frame& frame, std::uint32_t end);

/// `state` covers everything before the ICRC, which is stored little-endian.
inline void store_icrc(std::byte* at, CrcState state) {
    store(at, ~state);
}

inline void write_icrc(const Frame& frame) {
    store_icrc(frame.data + frame.icrc_offset(), icrc_up_to(frame, frame.icrc_offset()));
}

inline bool icrc_is_valid(const Frame& frame) {
    return load<std::uint32_t>(frame.data + frame.icrc_offset()) == ~icrc_up_to(frame, frame.icrc_offset());
}

}  // namespace spindrift::wire
