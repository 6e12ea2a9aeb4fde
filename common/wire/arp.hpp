// ARP for IPv4 over Ethernet (RFC 826).
#pragma once

#include "common/wire/frame.hpp"

namespace spindrift::wire {

struct ArpMessage {
    static constexpr Be16 ethernet{1};
    static constexpr Be16 request{1};
    static constexpr Be16 reply{2};

    Be16 hardware_type;
    Be16 protocol_type;
    std::uint8_t hardware_length;
    std::uint8_t protocol_length;
    Be16 operation;
    MacAddress sender_mac;
    Be32 sender;
    MacAddress target_mac;
    Be32 target;

    static constexpr ArpMessage make(Be16 operation, const MacAddress& sender_mac, Be32 sender,
                                     const MacAddress& target_mac, Be32 target) {
        return {ethernet,   ethertype::ipv4, sizeof(MacAddress), sizeof(Be32), operation,
                sender_mac, sender,          target_mac,         target};
    }

    /// Null unless the frame, of which `length` bytes can be read, holds a request or a reply.
    static const ArpMessage* parse(const Frame& frame, std::size_t length) {
        if (frame.type() != ethertype::arp || length < frame.network_offset + sizeof(ArpMessage)) {
            return nullptr;
        }
        const auto& arp = view_as<ArpMessage>(frame.data + frame.network_offset);
        const bool is_valid = arp.hardware_type == ethernet && arp.protocol_type == ethertype::ipv4 &&
                              arp.hardware_length == sizeof(MacAddress) &&
                              arp.protocol_length == sizeof(Be32) &&
                              (arp.operation == request || arp.operation == reply);
        return is_valid ? &arp : nullptr;
    }
};
static_assert(sizeof(ArpMessage) == 28);

}  // namespace spindrift::wire
