// Makes frames out of a fuzzer's choices: nearly right, so that they get past the first checks.
#pragma once

#include "common/wire/cm.hpp"
#include "common/wire/path_tag.hpp"
#include "tests/fuzz/input.hpp"
#include "tests/support/frames.hpp"

namespace spindrift::fuzz {

using test::FrameBytes;
using test::Headers;

/// What a RoCEv2 packet would need to be accepted.
struct Aim {
    wire::Qpn qpn = 0;
    std::uint32_t request_psn = 0;
    std::uint32_t response_psn = 0;
    /// An rkey, or a Q_Key.
    std::uint32_t key = 0;
    std::uint32_t path_mtu = 256;
    /// Addresses are drawn from below this.
    std::uint32_t memory_size = 8192;
};

/// Of any opcode.
FrameBytes forge_roce(Input& input, const Headers& headers, const Aim& aim);
/// ARP, neighbour discovery, ICMP, UDP or a pause.
FrameBytes forge_other(Input& input, const Headers& headers);

FrameBytes cm_frame(const Headers& headers, const wire::CmMessage& message);
FrameBytes group_frame(const Headers& headers, const FrameBytes& message);
FrameBytes tagged(FrameBytes frame, const wire::PathTag& tag);

/// Puts checksums and the ICRC right, as far as the frame's lengths allow.
void mend(std::span<std::byte> frame);
/// Changes a few bytes, and mostly mends the frame.
void damage(Input& input, std::span<std::byte> frame);
/// Leaves most frames alone. It damages the others, or changes their length.
FrameBytes at_times_damaged(Input& input, FrameBytes frame);

/// Whether it parses, behind its path tag if it has one, and has the right ICRC if it needs one.
bool is_sound(std::span<std::byte> frame);

/// AddressSanitizer reports any access behind its last byte.
Packet to_fenced_packet(PacketPool& pool, const FrameBytes& frame);

/// The latest frames that have passed, to be sent again.
class History {
public:
    void add(std::span<const std::byte> frame);
    /// Empty if there is none.
    FrameBytes recall(Input& input) const;

private:
    std::vector<FrameBytes> frames_;
};

}  // namespace spindrift::fuzz
