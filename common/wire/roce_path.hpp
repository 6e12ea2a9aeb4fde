// The Ethernet, IP and UDP headers that all packets of one connection share, built once and stamped.
#pragma once

#include <optional>

#include "common/wire/frame.hpp"

namespace spindrift::wire {

struct RoceAddressing {
    MacAddress source_mac{};
    MacAddress destination_mac{};
    std::optional<std::uint16_t> vlan;
    std::uint8_t pcp = 0;
    IpAddress source{};
    IpAddress destination{};
    std::uint8_t traffic_class = 0;
    std::uint8_t hop_limit = 64;
    std::uint32_t flow_label = 0;
    std::uint16_t source_port = 0xc000;
};

/// The flow label that Linux gives a connection that has none. It is the same in both directions.
std::uint32_t flow_label_for(Qpn local, Qpn remote);

/// The UDP source port that Linux derives from a flow label.
std::uint16_t source_port_for(std::uint32_t flow_label);

class RocePath {
public:
    /// `stamp` writes this many bytes whatever the path, so a buffer must have room for them.
    static constexpr std::uint32_t max_header_length =
        sizeof(EthernetHeader) + sizeof(VlanTag) + sizeof(Ipv6Header) + sizeof(UdpHeader);

    RocePath() = default;
    explicit RocePath(const RoceAddressing& addressing);

    void set_destination_mac(const MacAddress& mac) {
        view_as<EthernetHeader>(headers_.data()).destination = mac;
    }

    void set_source_port(Be16 port) { view_as<UdpHeader>(&headers_[transport_offset_]).source_port = port; }

    /// The length of a frame with `body_length` bytes between its BTH and its ICRC.
    std::uint32_t frame_length(std::uint32_t body_length) const {
        return transport_offset_ + udp_length(body_length);
    }

    /// Of a frame that has been stamped, or is about to be.
    Frame view(std::byte* data, std::uint32_t length) const {
        return {data, network_offset_, transport_offset_, static_cast<std::uint16_t>(length), network_, true};
    }

    /// Writes all headers up to and including the BTH.
    Frame stamp(std::byte* data, const Bth& bth, std::uint32_t body_length) const {
        const Frame frame = view(data, frame_length(body_length));
        const std::uint16_t length = udp_length(body_length);
        const std::uint16_t sum = ipv4_sum_;
        std::memcpy(data, headers_.data(), headers_.size());
        if (frame.is_ipv4()) {
            const Be16 total_length{static_cast<std::uint16_t>(length + sizeof(Ipv4Header))};
            frame.ipv4().total_length = total_length;
            frame.ipv4().checksum = checksum_of(sum + total_length.raw());
        } else {
            frame.ipv6().payload_length.set(length);
        }
        frame.udp().length.set(length);
        frame.bth() = bth;
        return frame;
    }

    /// Moves a frame that was stamped to another class. The ICRC covers neither field.
    void reclassify(std::byte* data, std::uint8_t traffic_class, std::uint8_t pcp) const {
        const Frame frame{.data = data, .network_offset = network_offset_, .network = network_};
        frame.set_traffic_class(traffic_class);
        if (frame.has_vlan()) {
            frame.vlan_tag() = VlanTag::make(frame.vlan_tag().vlan(), pcp, frame.type());
        }
    }

private:
    static std::uint16_t udp_length(std::uint32_t body_length) {
        return static_cast<std::uint16_t>(sizeof(UdpHeader) + sizeof(Bth) + body_length + icrc_length);
    }

    std::array<std::byte, max_header_length> headers_{};
    std::uint16_t ipv4_sum_ = 0;  ///< Of the IPv4 header without its length.
    std::uint8_t network_offset_ = 0;
    std::uint8_t transport_offset_ = 0;
    Network network_ = Network::other;
};

}  // namespace spindrift::wire
