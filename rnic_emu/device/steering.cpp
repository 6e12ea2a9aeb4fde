#include "rnic_emu/device/steering.hpp"

#include "common/wire/cm.hpp"

namespace spindrift::rnic {

void Steering::steer(PortId /*port*/, std::span<const Packet> burst, bool is_spread,
                     std::span<LaneId> lanes) {
    const std::size_t count = nic_.environment.siblings->count();
    for (std::size_t index = 0; index < burst.size(); ++index) {
        wire::Frame frame;
        if (burst[index].parse(frame) != wire::ParseError::none) [[unlikely]] {
            continue;
        }
        if (!frame.is_roce) [[unlikely]] {
            lanes[index] = is_news_for_all(burst[index], frame) ? every_lane : 0;
        } else if (const Qpn qpn = frame.bth().destination_qpn(); qpn != wire::management_qpn) [[likely]] {
            lanes[index] = static_cast<LaneId>(lane_of(qpn, count));
        } else {
            lanes[index] = lane_of_message(frame, is_spread);
        }
    }
}

LaneId Steering::lane_of_message(const wire::Frame& frame, bool is_spread) const {
    using wire::CmKind;
    Siblings& siblings = *nic_.environment.siblings;
    const std::optional<wire::CmMessage> message = wire::decode_cm(frame);
    if (!message) {
        return 0;
    }
    if (message->kind == CmKind::request || message->kind == CmKind::lookup_request) {
        // A request has the UDP port of its QP's packets, so RSS will bring those to the same lane.
        return siblings.lane_for(message->service_id, message->local_id,
                                 is_spread ? std::optional{nic_.environment.lane} : std::nullopt);
    }
    // One who gives up before our reply knows only its own id.
    if (message->kind == CmKind::reject && message->remote_id == 0) {
        return every_lane;
    }
    return static_cast<LaneId>((message->remote_id & ((1U << siblings.lane_bits()) - 1)) % siblings.count());
}

/// Each lane obeys pauses, and has neighbours of its own. Only the first answers for the port.
bool Steering::is_news_for_all(Packet packet, const wire::Frame& frame) const {
    const auto message = wire::IcmpMessage::parse(frame);
    return (message && wire::Discovery::parse(frame, *message)) || frame.type() == wire::ethertype::arp ||
           wire::PfcFrame::parse(packet.stored()) != nullptr;
}

}  // namespace spindrift::rnic
