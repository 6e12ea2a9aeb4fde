// Builds the frames that tests inject, and those that they expect.
#pragma once

#include <string_view>

#include "common/core/packet_pool.hpp"
#include "common/wire/roce_path.hpp"
#include "tests/support/capture_file.hpp"

namespace spindrift::test {

/// 02:00:00:aa followed by `station`.
constexpr wire::MacAddress mac(std::uint16_t station) {
    return {{2, 0, 0, 0xaa, static_cast<std::uint8_t>(station >> 8), static_cast<std::uint8_t>(station)}};
}

/// These two throw if the text is wrong.
wire::IpAddress ip(std::string_view text);
wire::IpPrefix prefix(std::string_view text);

/// A frame's Ethernet and IP headers. Each builder uses the fields that its frame has.
using Headers = wire::RoceAddressing;

/// `count` bytes, none like its neighbour.
FrameBytes pattern(std::size_t count);

/// Padded to Ethernet's minimum, before its tag is added. So are all below but `roce_frame`.
FrameBytes ethernet_frame(const Headers& headers, wire::Be16 type, const FrameBytes& payload);
FrameBytes ip_frame(const Headers& headers, std::uint8_t protocol, const FrameBytes& payload);

/// To the discard port.
FrameBytes udp_frame(const Headers& headers, std::size_t payload_length = 32);

/// `body` is all between the BTH and the ICRC, which is computed.
FrameBytes roce_frame(const Headers& headers, const wire::Bth& bth, const FrameBytes& body);

/// A SEND ONLY, of a multiple of four bytes.
FrameBytes roce_frame(const Headers& headers, std::size_t payload_length = 64);

/// ICMP or ICMPv6, with its checksum.
FrameBytes icmp_frame(const Headers& headers, std::uint8_t type, std::uint8_t code, std::uint32_t rest,
                      const FrameBytes& body);
FrameBytes echo_request(const Headers& headers, std::size_t payload_length = 32);
FrameBytes echo_reply(const Headers& headers, std::size_t payload_length = 32);

/// An ARP request or a neighbour solicitation for `headers.destination`, to the group that it belongs in.
FrameBytes neighbour_request(Headers headers);

/// An ARP reply or a solicited neighbour advertisement, which says where `headers.source` is.
FrameBytes neighbour_reply(Headers headers, bool is_router = false);

/// The headers of an answer.
Headers reversed(Headers headers);

/// Throws if the pool is empty.
Packet to_packet(PacketPool& pool, const FrameBytes& frame);

/// What is stored of it. Releases the packet.
FrameBytes take_bytes(PacketPool& pool, Packet packet);

/// A view into `frame`. Throws if it is malformed.
wire::Frame parsed(FrameBytes& frame);

}  // namespace spindrift::test
