// A burst is mostly alike. A frame that has all the fields that decided the fate of the one before needs only
// its checksum checked.
#pragma once

#include "switch/forwarding/transit.hpp"

namespace spindrift::switching {

class Likeness {
public:
    /// The model is untagged RoCEv2 over IPv4 without options, and has been classified for the router.
    explicit Likeness(const Transit& model)
        : fields_(fields_of(model.frame.data)),
          length_(model.packet.length()),
          datagram_end_(model.frame.datagram_end),
          vlan_(model.vlan),
          priority_(model.priority) {}

    [[gnu::always_inline]] bool matches(Packet packet) const {
        if (packet.length() != length_) {
            return false;
        }
        const Fields fields = fields_of(packet.data());
        return ((fields[0] ^ fields_[0]) | (fields[1] ^ fields_[1]) | (fields[2] ^ fields_[2]) |
                (fields[3] ^ fields_[3])) == 0 &&
               wire::fold_sum(wire::view_as<wire::Ipv4Header>(packet.data() + ip_offset).sum()) == 0xffff;
    }

    [[gnu::always_inline]] void fill_in(Packet packet, Transit& transit) const {
        transit.frame = {packet.data(), ip_offset, udp_offset, datagram_end_, wire::Network::ipv4, true};
        transit.packet = packet;
        transit.vlan = vlan_;
        transit.priority = priority_;
        transit.has_tag = false;
    }

private:
    using Fields = std::array<std::uint64_t, 4>;

    static constexpr std::uint16_t ip_offset = sizeof(wire::EthernetHeader);
    static constexpr std::uint16_t udp_offset = ip_offset + sizeof(wire::Ipv4Header);

    [[gnu::always_inline]] static Fields fields_of(const std::byte* data) {
        const auto word = [&](std::size_t offset) { return wire::load<std::uint64_t>(data + offset); };
        return {
            word(0), word(8),                             // MACs, type, IP version and traffic class
            word(ip_offset + 2) & 0xff00'ffff'0000'ffff,  // length, fragment and protocol
            word(udp_offset + 2) & 0xffff'0000'ffff'ffff  // destination port, length, opcode and padding
        };
    }

    Fields fields_;
    std::uint32_t length_;
    std::uint16_t datagram_end_;
    std::uint16_t vlan_;
    Priority priority_;
};

}  // namespace spindrift::switching
