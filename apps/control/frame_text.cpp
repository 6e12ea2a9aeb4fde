#include "apps/control/frame_text.hpp"

#include <fmt/core.h>

#include "common/wire/arp.hpp"
#include "common/wire/path_tag.hpp"
#include "common/wire/pfc.hpp"

namespace spindrift::apps {
namespace {

using namespace wire;

std::string opcode_text(const Frame& frame) {
    constexpr auto kinds = std::to_array<std::string_view>(
        {"", "SEND", "WRITE", "READ request", "atomic", "READ response", "ACK", "atomic's result", "datagram",
         "CNP", "receipt", "trimmed header", ""});
    const OpcodeTraits own = traits(frame.bth().opcode);
    if (own.kind == PacketKind::unknown || own.kind == PacketKind::like_rc) {
        return fmt::format("opcode 0x{:02x}", static_cast<int>(frame.bth().opcode));
    }
    if (const Syndrome syndrome = own.aeth ? frame.extension<Aeth>().syndrome() : Syndrome::ack;
        !is_ack(syndrome)) {
        return fmt::format("NAK 0x{:02x}", static_cast<int>(syndrome));
    }
    constexpr auto places = std::to_array<std::string_view>({" middle", " first", " last", ""});
    return fmt::format("{}{}", kinds[static_cast<std::size_t>(own.kind)], places[own.first + 2 * own.last]);
}

std::string content_of(const Frame& frame, std::uint32_t length) {
    constexpr auto marks = std::to_array<std::string_view>({"not ECT", "ECT", "ECT", "CE"});
    if (frame.is_ip()) {
        return fmt::format(
            "{} > {}, {}, DSCP {}, {}", to_string(frame.source()), to_string(frame.destination()),
            frame.is_roce ? fmt::format("{} for QP 0x{:06x}, PSN {}", opcode_text(frame),
                                        frame.bth().destination_qpn(), frame.bth().psn().value())
                          : fmt::format("protocol {}", frame.protocol()),
            frame.dscp(), marks[static_cast<std::size_t>(frame.ecn())]);
    }
    if (const ArpMessage* arp = ArpMessage::parse(frame, length)) {
        return fmt::format(
            "ARP {} from {} to {}", arp->operation == ArpMessage::request ? "request" : "reply",
            to_string(IpAddress::from_v4(arp->sender)), to_string(IpAddress::from_v4(arp->target)));
    }
    return fmt::format("{} > {}, type 0x{:04x}", to_string(frame.ethernet().source),
                       to_string(frame.ethernet().destination), frame.type().get());
}

}  // namespace

std::string frame_text(Packet packet) {
    Frame frame;
    std::string text = "a malformed frame";
    if (const PfcFrame* pause = PfcFrame::parse(packet.stored())) {
        text = "PFC";
        for (std::size_t priority = 0; priority < priority_count; ++priority) {
            text += pause->names(priority)
                        ? fmt::format(", {} quanta for priority {}", pause->quanta[priority].get(), priority)
                        : "";
        }
    } else if (parse_past_path_tag(packet.data(), packet.length(), frame) == ParseError::none) {
        text = content_of(frame, packet.length()) +
               (frame.has_vlan() ? fmt::format(", VLAN {}", frame.vlan_tag().vlan()) : "");
    }
    return fmt::format("{}, {} B", text, packet.length());
}

}  // namespace spindrift::apps
