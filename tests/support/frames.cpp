#include "tests/support/frames.hpp"

#include <algorithm>
#include <stdexcept>

#include "common/wire/arp.hpp"
#include "common/wire/icmp.hpp"
#include "common/wire/icrc.hpp"

namespace spindrift::test {
namespace {

using namespace wire;

template <typename... Parts>
FrameBytes join(const Parts&... parts) {
    FrameBytes bytes;
    const auto append = [&]<typename Part>(const Part& part) {
        if constexpr (std::is_same_v<Part, FrameBytes>) {
            std::ranges::copy(part, std::back_inserter(bytes));
        } else {
            std::ranges::copy(std::as_bytes(std::span{&part, 1}), std::back_inserter(bytes));
        }
    };
    (append(parts), ...);
    return bytes;
}

Be16 length_field(std::size_t length) {
    return Be16{static_cast<std::uint16_t>(length)};
}

FrameBytes arp_frame(const Headers& headers, Be16 operation, const MacAddress& target_mac) {
    return ethernet_frame(headers, ethertype::arp,
                          join(ArpMessage::make(operation, headers.source_mac, headers.source.v4(),
                                                target_mac, headers.destination.v4())));
}

constexpr std::uint32_t echo_id_and_sequence = 0x1234'0001;

}  // namespace

IpAddress ip(std::string_view text) {
    return IpAddress::parse(text).value();
}

IpPrefix prefix(std::string_view text) {
    return IpPrefix::parse(text).value();
}

FrameBytes pattern(std::size_t count) {
    FrameBytes bytes(count);
    for (std::size_t i = 0; i < count; ++i) {
        bytes[i] = static_cast<std::byte>(i % 251 + 1);
    }
    return bytes;
}

FrameBytes ethernet_frame(const Headers& headers, Be16 type, const FrameBytes& payload) {
    FrameBytes padded = payload;
    padded.resize(std::max(payload.size(), min_frame_length - sizeof(EthernetHeader)));
    if (headers.vlan) {
        return join(EthernetHeader{headers.destination_mac, headers.source_mac, ethertype::vlan},
                    VlanTag::make(*headers.vlan, headers.pcp, type), padded);
    }
    return join(EthernetHeader{headers.destination_mac, headers.source_mac, type}, padded);
}

FrameBytes ip_frame(const Headers& headers, std::uint8_t protocol, const FrameBytes& payload) {
    if (!headers.destination.is_v4()) {
        const Ipv6Header header{Ipv6Header::first_word(headers.traffic_class, headers.flow_label),
                                length_field(payload.size()),
                                protocol,
                                headers.hop_limit,
                                headers.source,
                                headers.destination};
        return ethernet_frame(headers, ethertype::ipv6, join(header, payload));
    }
    Ipv4Header header{.version_and_length = Ipv4Header::without_options,
                      .tos = headers.traffic_class,
                      .total_length = length_field(sizeof(Ipv4Header) + payload.size()),
                      .fragment = Ipv4Header::dont_fragment,
                      .ttl = headers.hop_limit,
                      .protocol = protocol,
                      .source = headers.source.v4(),
                      .destination = headers.destination.v4()};
    header.compute_checksum();
    return ethernet_frame(headers, ethertype::ipv4, join(header, payload));
}

FrameBytes udp_frame(const Headers& headers, std::size_t payload_length) {
    const UdpHeader udp{Be16{headers.source_port}, Be16{9}, length_field(sizeof udp + payload_length),
                        Be16{0}};
    return ip_frame(headers, ip_protocol::udp, join(udp, pattern(payload_length)));
}

FrameBytes roce_frame(const Headers& headers, const Bth& bth, const FrameBytes& body) {
    const RocePath path{headers};
    const auto body_length = static_cast<std::uint32_t>(body.size());
    FrameBytes bytes(RocePath::max_header_length + path.frame_length(body_length));
    const Frame frame = path.stamp(bytes.data(), bth, body_length);
    std::ranges::copy(body, frame.data + frame.extension_offset());
    write_icrc(frame);
    bytes.resize(frame.datagram_end);
    return bytes;
}

FrameBytes roce_frame(const Headers& headers, std::size_t payload_length) {
    return roce_frame(headers, Bth::make(Opcode::send_only, 17, Psn{0}), pattern(payload_length));
}

FrameBytes icmp_frame(const Headers& headers, std::uint8_t type, std::uint8_t code, std::uint32_t rest,
                      const FrameBytes& body) {
    FrameBytes message = join(IcmpHeader{type, code, Be16{0}, Be32{rest}}, body);
    const bool is_v4 = headers.destination.is_v4();
    const std::uint64_t pseudo_header = sum_pseudo_header(
        headers.source, headers.destination, ip_protocol::icmpv6, length_field(message.size()).get());
    view_as<IcmpHeader>(message.data()).checksum =
        checksum_of(sum_words(message) + (is_v4 ? 0 : pseudo_header));
    return ip_frame(headers, is_v4 ? ip_protocol::icmp : ip_protocol::icmpv6, message);
}

FrameBytes echo_request(const Headers& headers, std::size_t payload_length) {
    return icmp_frame(headers, headers.destination.is_v4() ? 8 : 128, 0, echo_id_and_sequence,
                      pattern(payload_length));
}

FrameBytes echo_reply(const Headers& headers, std::size_t payload_length) {
    return icmp_frame(headers, headers.destination.is_v4() ? 0 : 129, 0, echo_id_and_sequence,
                      pattern(payload_length));
}

FrameBytes neighbour_request(Headers headers) {
    const IpAddress target = headers.destination;
    if (target.is_v4()) {
        headers.destination_mac = MacAddress::broadcast();
        return arp_frame(headers, ArpMessage::request, MacAddress{});
    }
    headers.destination = solicited_node_address(target);
    headers.destination_mac = multicast_mac(headers.destination);
    headers.hop_limit = 255;
    return icmp_frame(headers, 135, 0, 0, join(DiscoveryBody{target, 1, 1, headers.source_mac}));
}

FrameBytes neighbour_reply(Headers headers, bool is_router) {
    if (headers.source.is_v4()) {
        return arp_frame(headers, ArpMessage::reply, headers.destination_mac);
    }
    headers.hop_limit = 255;
    return icmp_frame(headers, 136, 0, is_router ? 0xe000'0000 : 0x6000'0000,
                      join(DiscoveryBody{headers.source, 2, 1, headers.source_mac}));
}

Headers reversed(Headers headers) {
    std::swap(headers.source_mac, headers.destination_mac);
    std::swap(headers.source, headers.destination);
    return headers;
}

Packet to_packet(PacketPool& pool, const FrameBytes& frame) {
    const Packet packet = pool.allocate(static_cast<std::uint32_t>(frame.size()));
    if (!packet) {
        throw std::length_error{"the pool has no packet for the frame"};
    }
    std::ranges::copy(frame, packet.data());
    return packet;
}

FrameBytes take_bytes(PacketPool& pool, Packet packet) {
    FrameBytes bytes(packet.stored().begin(), packet.stored().end());
    pool.release(packet);
    return bytes;
}

Frame parsed(FrameBytes& frame) {
    Frame view;
    if (parse_frame(frame.data(), static_cast<std::uint32_t>(frame.size()), view) != ParseError::none) {
        throw std::invalid_argument{"the frame is malformed"};
    }
    return view;
}

}  // namespace spindrift::test
